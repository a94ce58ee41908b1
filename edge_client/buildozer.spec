[app]
title = Alleyfix
package.name = alleyfix
package.domain = org.alleyfix
version = 0.2.0
source.dir = app
source.include_exts = py
# Kivy, Pillow and PyJNIus have recipes; the rest install as pure Python. protobuf must not be older than the stubs.
requirements = python3,openssl,kivy,pillow,pyjnius,android,plyer,protobuf,grpclib,h2,hpack,hyperframe,multidict,typing_extensions
orientation = portrait
android.permissions = CAMERA,INTERNET,ACCESS_FINE_LOCATION,ACCESS_COARSE_LOCATION,WAKE_LOCK
android.manifest.intent_filters = join_filter.xml
android.manifest.launch_mode = singleTask
android.wakelock = True
android.archs = arm64-v8a
android.minapi = 24
# Recordings show people, and must not leave the phone in a backup.
android.allow_backup = False

[buildozer]
log_level = 1

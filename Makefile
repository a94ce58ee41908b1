PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
DEMO := build/demo
APK ?= build/android
# Weights that lie beside the checkout are used in place of a download.
export ALLEYFIX_MODELS ?= $(abspath $(wildcard ../shared/models))

.PHONY: demo test lint check-deploy check-gpu protos lock apk apk-source system-packages

demo: $(READY)
	$(BIN)/alleyfix build examples/synthetic-village/survey.mp4 --gcp examples/synthetic-village/gcp_list.txt \
		--encoder dinov2-small --out $(DEMO)/map
	$(BIN)/alleyfix evaluate $(DEMO)/map examples/synthetic-village/walk.mp4 \
		--truth examples/synthetic-village/walk.csv --label "synthetic village" --report $(DEMO)/report

# The tests start hundreds of commands, and each would otherwise compile the source again where bytecode is off.
test: $(READY) system-packages
	PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/buf lint protos

check-deploy: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" scripts/check-deploy.sh

# It uses the Python that it is given, which must have PyTorch for CUDA, and onnxruntime-gpu or faiss-gpu.
check-gpu:
	$(PYTHON) -m pytest -s tests/services/test_gpu.py
	$(PYTHON) benchmarks/encoders.py --gpu

protos: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=core \
		--grpc_python_out=core --mypy_out=quiet:core --mypy_grpc_out=quiet,only_sync:core protos/alleyfix/v1/*.proto

# Needs uv. The GPU locks leave NumPy to requirements.lock, which has one for each Python.
# PyTorch's CUDA libraries are left out: PyTorch only exports models here, and pip adds what its build needs.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml \
		| grep -Ev '^(nvidia-|cuda-|triton)' > requirements.lock
	for each in encoder:'onnxruntime-gpu[cuda,cudnn]' index:faiss-gpu; do \
		echo "$${each#*:}" | uv pip compile --quiet --python-version 3.12 --python-platform x86_64-manylinux_2_28 \
			--constraint requirements.lock --no-header --no-annotate - | grep -v ^numpy > deploy/$${each%%:*}-gpu.lock; \
	done

# The app's whole source: it needs nothing else of Alleyfix.
apk-source:
	rm -rf $(APK)/app
	mkdir -p $(APK)/app/alleyfix/v1
	cp -r edge_client/alleyfix_edge edge_client/main.py $(APK)/app
	cp $(addprefix core/alleyfix/,__init__.py messages.py messages.json) $(APK)/app/alleyfix
	cp $(addprefix core/alleyfix/v1/,__init__.py common_pb2.py geo_pb2.py) $(APK)/app/alleyfix/v1
	cp edge_client/buildozer.spec edge_client/*.xml $(APK)

# Buildozer downloads the Android SDK and NDK, and needs a JDK.
apk: apk-source
	$(PYTHON) -m venv $(APK)/venv
	$(APK)/venv/bin/python -m pip install --quiet buildozer==1.6.0 cython setuptools
	$(APK)/venv/bin/python -m pip install --quiet --no-deps --only-binary :all: --platform any --target $(APK)/app \
		--constraint requirements.lock --requirement edge_client/pure-python.txt
	cd $(APK) && . venv/bin/activate && buildozer android debug

system-packages:
	@sh scripts/system-packages.sh

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

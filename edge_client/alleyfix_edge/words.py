"""Everything that the app says, in English and Chinese."""

from alleyfix.v1 import geo_pb2
from alleyfix_edge.guidance import Step

PHRASES = {
    "fixed": ("Located", "已定位"),
    "coasting": ("Estimated", "推算中"),
    "ambiguous": ("Not sure where", "位置不确定"),
    "lost": ("No position", "未定位"),
    "waiting": ("Waiting", "等待中"),
    "offline": ("Offline", "已断线"),
    "age": ("± {radius_m:.1f} m · {age_s:.0f} s ago", "± {radius_m:.1f} 米 · {age_s:.0f} 秒前"),
    "last": ("Last located {age_s:.0f} s ago", "上次定位：{age_s:.0f} 秒前"),
    "never": ("Not located yet", "尚未定位"),
    "left": ("Turn left in {metres} m", "{metres} 米后左转"),
    "right": ("Turn right in {metres} m", "{metres} 米后右转"),
    "left now": ("Turn left", "左转"),
    "right now": ("Turn right", "右转"),
    "ahead": ("Arrive in {metres} m", "{metres} 米后到达"),
    "back": ("Turn around", "请掉头"),
    "arrived": ("You have arrived", "已到达"),
    "astray": ("Finding a new route", "正在重新规划"),
    "at": ("at {name}", "在“{name}”处"),
    "to": ("To {name}", "前往 {name}"),
    "sent": ("Dispatch: {name}", "调度：{name}"),
    "no route": ("No open route", "没有可通行的路线"),
    "closed": ("The route enters a closed alley", "路线经过已封闭的巷道"),
    "paused": ("Follow the plan", "请看平面图"),
    "choose": ("Choose a place", "请选择目的地"),
    "where": ("Where to", "去哪里"),
    "search": ("Sign, door number or LAT,LON", "招牌、门牌号或经纬度"),
    "nothing": ("No such place", "没有找到"),
    "share": ("Share", "共享位置"),
    "sharing": ("Sharing", "共享中"),
    "record": ("Record", "录制"),
    "recording": ("Recording", "录制中"),
    "saved": ("Saved {name}", "已保存 {name}"),
    "settings": ("Settings", "设置"),
    "server": ("Join link, or HOST:PORT", "加入链接或主机:端口"),
    "cancel": ("Cancel", "取消"),
    "paste": ("Paste a join link", "粘贴加入链接"),
    "busy": ("The server is busy", "服务器繁忙"),
    "site": ("Site, or empty to find it", "站点（留空则自动选择）"),
    "name": ("Your name, for the dispatcher", "姓名（调度员可见）"),
    "handset": ("Handset", "手持终端"),
    "language": ("中文", "English"),
    "done": ("Done", "完成"),
    "end": ("End the route", "结束导航"),
    "camera": ("Camera: {name}", "相机：{name}"),
    geo_pb2.ADVICE_UNCOVER_LENS: ("Uncover the lens", "请勿遮挡镜头"),
    geo_pb2.ADVICE_MORE_LIGHT: ("Find more light", "光线太暗"),
    geo_pb2.ADVICE_HOLD_STILL: ("Hold still", "请拿稳手机"),
    geo_pb2.ADVICE_LOOK_UP_THE_ALLEY: ("Look up the alley", "请朝巷道前方拍摄"),
}
NOW_M = 1.5


class Words:
    def __init__(self, language: str) -> None:
        self.language = language

    def __call__(self, key: str | int, **values: object) -> str:
        return PHRASES[key][self.language == "zh"].format(**values) if key in PHRASES else ""

    def instruction(self, step: Step) -> tuple[str, str]:
        """What to do, and what to look for there."""
        key = f"{step.action} now" if step.action in ("left", "right") and step.distance_m < NOW_M else step.action
        return self(key, metres=round(step.distance_m)), self("at", name=step.landmark) if step.landmark else ""

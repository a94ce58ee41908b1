// The walk's WebSocket: frames and pings out, answers in, and a new connection whenever it dies.
const MAX_AGE_S = 2.5, RETRY_S = 0.4;

const call = (path, query = {}, timeoutS = 30) =>
  request(`v1/${path}?${new URLSearchParams({ site: settings.site || plan.site, ...query })}`, { token: token || "none", timeoutS });

const link = {
  socket: null,
  fault: "", // refused, or elsewhere: it is not tried again until the walker asks.
  trouble: "", // From the server, in its own words.

  async stayConnected() {
    for (;;) {
      if (!this.fault && !document.hidden) {
        await this.connect();
        walker.isOnline = false;
        pacer.failed();
      }
      await sleep(this.trouble ? 2 : RETRY_S);
    }
  },

  // A browser does not say why a WebSocket was refused, and a plain call does. A caller's token gets 403 while it lasts.
  async explain() {
    const error = await call("places", { q: "" }, 10).then(() => null, (failure) => failure);
    if (error?.status === 401 || (error?.status === 403 && !isCaller)) this.refuse();
  },

  refuse() {
    this.fault = "refused";
    plan.forget();
  },

  // Resolves when the connection has ended.
  connect() {
    const address = new URL(`v1/track?${new URLSearchParams({ site: isCaller ? "" : settings.site })}`, location.href.replace(/^http/, "ws"));
    const socket = this.socket = new WebSocket(address, ["alleyfix", `bearer.${token || "none"}`]);
    const sent = { frames: new Map(), count: 0, pingsS: [] };
    return new Promise((ended) => {
      let silence, wasOpen = false;
      const end = () => {
        clearTimeout(silence);
        socket.onmessage = socket.onclose = null;
        socket.close();
        ended();
      };
      const wait = (isConnected) => {
        clearTimeout(silence);
        silence = setTimeout(end, 1000 * pacer.timeoutS(isConnected));
      };
      this.end = end;
      wait(false);
      socket.onopen = () => {
        wasOpen = true;
        wait(false);
        this.ping(socket, sent);
        this.sendFrames(socket, sent);
      };
      socket.onclose = async () => {
        if (!wasOpen) await this.explain();
        end();
      };
      socket.onmessage = ({ data }) => {
        const reply = JSON.parse(data);
        this.hear(reply, sent);
        if (reply.error || reply.is_outdated) end();
        else wait(true);
      };
    });
  },

  describe(socket, fields) {
    const shareAs = walker.isSharing ? settings.name || t("handset", { number: settings.number }) : "";
    socket.send(JSON.stringify({ walk_id: settings.walkId, share_as: shareAs, order: walker.answer, ...fields }));
  },

  async ping(socket, sent) {
    while (socket.readyState === WebSocket.OPEN) {
      sent.pingsS.push(clock());
      this.describe(socket, { ping: true });
      await sleep(PING_S);
    }
  },

  async sendFrames(socket, sent) {
    while (socket.readyState === WebSocket.OPEN) {
      const dueS = clock() + Math.max(pacer.intervalS, walker.latest?.motion?.interval_s ?? 0);
      const capture = sent.frames.size < pacer.mostInFlight && await camera.pick();
      if (capture && socket.readyState === WebSocket.OPEN) {
        const image = reduced(capture, capture.isPhoto ? FULL_BYTES : pacer.budgetBytes), { destination, way } = walker;
        const frame = { time_s: capture.timeS, hints: capture.hints };
        sent.frames.set(sent.count++, { capturedS: capture.capturedS, trail: capture.trail, sentS: clock(), size: image.length, destination });
        this.describe(socket, { frame, max_age_s: capture.isPhoto ? 0 : MAX_AGE_S, destination, language, way_id: way?.id });
        socket.send(image);
      }
      await sleep(capture ? dueS - clock() : 0.05);
    }
  },

  hear(reply, sent) {
    this.trouble = reply.error ?? "";
    if (reply.status === 401) this.refuse();
    if (reply.error?.includes("newer stream")) this.fault = "elsewhere";
    if (reply.error) return;
    walker.isOnline = true;
    const frame = sent.frames.get(reply.frame_number);
    sent.frames.delete(reply.frame_number);
    if (reply.pong) pacer.pinged(clock() - sent.pingsS.shift());
    else if (reply.dropped) walker.isBusy = reply.dropped !== "superseded";
    else {
      pacer.answered(frame.size, clock() - frame.sentS - reply.spent_s);
      walker.hear({ ...reply, ...frame }, isSamePlace(frame.destination, walker.destination) ? reply.guidance : null);
    }
    if (!reply.plan_revision) return;
    plan.news = reply;
    walker.hearOrder(reply.order ?? null);
  },
};

// Requests to the server. While it cannot be reached they wait and are sent again.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const RETRY_MS = 1000;
const LONGEST_KEPT_ALIVE = 16000; // Browsers refuse to keep alive a request of over 64 kB.
const GATEWAY_ERRORS = [502, 503, 504];

/** The server answered with an error, whose message is a sentence for the reader. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.outOfDate = status === 409;
  }
}

export class Connection {
  /** `onChange(lost)` is called when the server goes, and when it is back. */
  constructor(onChange) {
    this.onChange = onChange;
    this.lost = false;
  }

  /** Get `/api/{name}`, or post what `body()` gives at each attempt. */
  async request(name, body) {
    for (;;) {
      const reply = await this.attempt(name, body?.()).catch(() => null);
      if (this.lost !== !reply) this.onChange((this.lost = !reply));
      if (reply?.status < 400) return reply.content;
      if (reply)
        throw new Refusal(reply.status, reply.content.error ?? `The server answered with status ${reply.status}.`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  /** Send once, and give null or fail if no answer came. */
  async attempt(name, content) {
    const body = content && JSON.stringify(content);
    const response = await fetch(`api/${name}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${TOKEN}`, ...(body && { "Content-Type": "application/json" }) },
      body,
      cache: "no-store",
      keepalive: name === "draft" && body.length < LONGEST_KEPT_ALIVE, // A save outlives the page that is closed.
    });
    if (GATEWAY_ERRORS.includes(response.status)) return null;
    return {
      status: response.status,
      content: await (response.ok ? response.json() : response.json().catch(() => ({}))),
    };
  }
}

/** Give each frame its `image`, with the pixel values that the server drew. */
export function decodeFrames(frames = []) {
  return Promise.all(
    frames.map(async ({ png, ...frame }) => {
      const image = await createImageBitmap(new Blob([bytesOf(png)], { type: "image/png" }), {
        colorSpaceConversion: "none",
      });
      return { ...frame, image };
    }),
  );
}

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

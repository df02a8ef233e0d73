// Puts each of pi's tool calls to inspan, which answers "allow" or gives the reason why not.

/** @typedef {{ ui: { input: (title: string, text: string) => Promise<string | undefined> } }} Context */
/** @typedef {{ on: (event: string, handle: (call: unknown, context: Context) => unknown) => void }} Pi */

export default (/** @type {Pi} */ pi) =>
  pi.on("tool_call", async (call, context) => {
    const answer = await context.ui.input("inspan", JSON.stringify(call));
    return answer === "allow" ? undefined : { block: true, reason: answer ?? "Denied." };
  });

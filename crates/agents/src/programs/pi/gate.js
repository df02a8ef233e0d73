// Puts each of pi's tool calls to inspan, which answers "allow" or gives the reason why not.

/** @typedef {{ toolName: string, input: { command?: string, path?: string } }} Call */
/** @typedef {{ ui: { input: (title: string, text: string) => Promise<string | undefined> } }} Context */
/** @typedef {{ on: (event: string, handle: (call: Call, context: Context) => unknown) => void }} Pi */

/**
 * inspan writes here the program that runs another in the sandbox, or nothing if there is none.
 * @type {string}
 */
const wrapper = "WRAPPER";

const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The other names that pi tries for a file. */
function spellings(/** @type {string} */ given) {
  const path = given.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ");
  const forms = [path, path.normalize("NFD")];
  const curled = forms.map((form) => form.replaceAll("'", "\u2019"));
  return [...forms, ...curled, path.replace(/ (AM|PM)\./gi, "\u202F$1.")];
}

export default (/** @type {Pi} */ pi) =>
  pi.on("tool_call", async (call, context) => {
    const request = { ...call, spellings: spellings(call.input.path ?? ".") };
    const answer = await context.ui.input("inspan", JSON.stringify(request));
    if (answer !== "allow") return { block: true, reason: answer ?? "Denied." };
    if (call.toolName === "bash" && wrapper) {
      call.input.command = `exec ${quoted(wrapper)} bash -c ${quoted(call.input.command ?? "")}`;
    }
    return undefined;
  });

// Holds requests and replies to Gitbeaker, a client of GitLab's API: to the routes that it calls, and
// to its declared types. No package has GitLab's own OpenAPI description.
import assert from "node:assert";
import { readFileSync } from "node:fs";

import * as resources from "@gitbeaker/core";

/** What GitLab's API has, and Gitbeaker's types lack or have otherwise. */
const CORRECTIONS = {
  ProjectSchema: { merge_trains_enabled: "boolean", ci_config_path: "string" },
  DiscussionNoteSchema: { resolved: "boolean", position: "DiscussionNotePositionTextSchema" },
  DiscussionNotePositionTextSchema: { new_line: "number" },
  MergeRequestSchema: { detailed_merge_status: "'mergeable' | 'not_approved' | 'need_rebase' | 'conflict' | 'requested_changes'" },
  SimpleMemberSchema: { access_level: "number" },
};

const source = readFileSync(new URL("index.d.mts", import.meta.resolve("@gitbeaker/core")), "utf8").replace(/\/\*\*.*?\*\//gs, "");
const declarations = new Map();
for (const text of source.split(/^(?=interface |type |declare )/m)) {
  const name = text.match(/^(?:interface|type|declare class) (\w+)/)?.[1];
  declarations.set(name, (declarations.get(name) ?? "") + text);
}
const declared = (text, ending) => (text.match(/\w+/g) ?? []).filter((name) => ending.test(name) && declarations.has(name));

/** The type of each field, with those of the types that it extends. */
function fields(name) {
  const text = declarations.get(name);
  const parents = declared(text.replace(/^ .*$/gm, ""), /Schema$|Options$/).filter((parent) => parent !== name);
  const own = [...text.matchAll(/^ {4}(\w+)\??: (.*?);?$/gm)].map(([, field, type]) => [field, type]);
  return Object.assign({}, ...parents.map(fields), Object.fromEntries(own), CORRECTIONS[name]);
}

function hold(type, value, place) {
  const choices = type.split(" | ");
  if (choices.includes("unknown")) return;
  if (Array.isArray(value)) {
    const list = choices.find((choice) => choice.endsWith("[]"));
    assert(list, `${place} is not a list`);
    return value.forEach((item) => hold(list.slice(0, -2), item, place));
  }
  if (value === null || typeof value !== "object") {
    return assert(choices.includes(value === null ? "null" : typeof value) || choices.includes(`'${value}'`), `${place} must be ${type}`);
  }
  const known = fields(declared(type, /Schema|Entity$/)[0]);
  for (const [field, part] of Object.entries(value).filter(([, part]) => part !== undefined)) {
    assert(known[field], `there is no field ${place}.${field}`);
    hold(known[field], part, `${place}.${field}`);
  }
}

/** A method's overloads, each as what it takes and what it returns. */
function signatures(resource, method) {
  const text = declarations.get(resource);
  const found = [...text.matchAll(new RegExp(`^ {4}${method}<.*?\\): Promise<.*?;$`, "gms"))];
  if (found.length) return found.map(([overload]) => overload.split("): Promise<GitlabAPIResponse<"));
  return signatures(text.match(/^declare class .* extends (\w+)<C> \{/m)[1], method);
}

/**
 * Checks that calling `name` with `args` makes this request, and that it takes each of `parameters`.
 * Returns what checks the reply.
 */
export async function operation(name, args, line, parameters) {
  const [resource, method] = name.split(".");
  let made;
  const record = (verb, root) => async (path) => ({ body: (made = `${verb.toUpperCase()} ${root.replace(/.*v4\/|\/$/g, "")}/${path}`.replace(" /", " ")), headers: {} });
  const requesterFn = ({ url }) => Object.fromEntries(["get", "post", "put"].map((verb) => [verb, record(verb, url)]));
  await new resources[resource]({ requesterFn })[method](...args);
  assert.equal(made, line);
  const overloads = signatures(resource, method);
  // The overload that requires one of the call's options, or else the most general.
  const [taken, returned] = overloads.find(([taken]) => Object.keys(args[1] ?? 0).some((key) => taken.includes(` ${key}: `))) ?? overloads.at(-1);
  const inline = [...taken.matchAll(/(\w+)\??: ([^,;)]*)/g)].map(([, field, type]) => [field, type]);
  const known = Object.assign({ perPage: "string", page: "string" }, Object.fromEntries(inline), ...declared(taken, /^(?!Pagination|BaseRequest).*Options$/).map(fields));
  for (const [parameter, value] of Object.entries(parameters)) {
    const type = known[parameter.replace("[]", "").replaceAll(/_(.)/g, (_, letter) => letter.toUpperCase())];
    assert(type, `there is no parameter ${parameter}`);
    hold(type, parameter.endsWith("[]") ? [value] : value, parameter);
  }
  return (reply) => hold(returned.replace(/, (C|void), E.*/s, ""), reply, "reply");
}

// Holds requests and replies to GitHub's OpenAPI description.
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

import Ajv from "ajv";

const file = createRequire(import.meta.url).resolve("@octokit/openapi/generated/api.github.com.json");
// JSON Schema has `nullable` only beside a `type`, and never in an `enum`.
const description = JSON.parse(readFileSync(file, "utf8"), (_, node) => {
  if (node?.nullable !== true || (node.type && !node.enum)) return node;
  return { anyOf: [{ ...node, nullable: undefined }, { type: "null" }] };
});
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false });
ajv.addSchema({ components: { schemas: description.components.schemas } }, "github");
const validators = new Map();

const follow = (node) => (node.$ref ? node.$ref.split("/").slice(1).reduce((at, key) => at[key], description) : node);

function hold(schema, value) {
  if (!validators.has(schema)) {
    validators.set(schema, ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/components', '"github#/components'))));
  }
  const validate = validators.get(schema);
  assert(validate(value), ajv.errorsText(validate.errors));
}

/** `value`, with whatever else its schema requires. */
function filled(given, value) {
  const schema = follow(given);
  const choices = schema.anyOf ?? schema.oneOf;
  if (value === null || (value === undefined && schema.nullable)) return null;
  if (choices) return filled(choices.find((choice) => follow(choice).type === typeof value) ?? choices[0], value);
  if (schema.allOf) return Object.assign({}, ...schema.allOf.map((part) => filled(part, value)));
  if (schema.type === "array") return (value ?? []).map((item) => filled(schema.items, item));
  if (schema.type !== "object") return value ?? schema.enum?.[0] ?? { string: "x", boolean: false }[schema.type] ?? 1;
  const names = [...(schema.required ?? []), ...Object.keys(value ?? {})].filter((name) => schema.properties?.[name]);
  return Object.fromEntries(names.map((name) => [name, filled(schema.properties[name], value?.[name])]));
}

/** Checks a request, and returns what makes its reply: that has only the fields that are described. */
export function operation(method, path, query, body) {
  const { parameters = [], requestBody, responses } = description.paths[path][method.toLowerCase()];
  for (const [name, value] of query) {
    const known = parameters.map(follow).find((parameter) => parameter.in === "query" && parameter.name === name);
    assert(known, `there is no parameter ${name}`);
    hold(known.schema, known.schema.type === "integer" ? Number(value) : value);
  }
  if (body) {
    const { schema } = requestBody.content["application/json"];
    hold(schema, body);
    Object.keys(body).forEach((name) => assert(schema.properties[name], `there is no field ${name}`));
  }
  return (status, value) => {
    const schema = follow(responses[status]).content?.["application/json"].schema;
    const reply = schema && filled(schema, value);
    if (schema) hold(schema, reply);
    return reply;
  };
}

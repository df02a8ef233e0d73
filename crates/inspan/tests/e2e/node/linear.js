// As much of Linear as inspan uses. Its SDK has no schema file, so the schema is read from the types
// that were generated from one.
import assert from "node:assert";
import { readdirSync, readFileSync } from "node:fs";

import * as gql from "graphql";

const dist = new URL(".", import.meta.resolve("@linear/sdk"));
const files = readdirSync(dist).filter((name) => name.endsWith(".d.mts"));
const source = files.map((name) => readFileSync(new URL(name, dist), "utf8")).join("\n").replace(/\/\*\*.*?\*\//gs, "");
const bodies = (pattern) => new Map([...source.matchAll(pattern)].map(([, name, body]) => [name, body]));
const objects = bodies(/^type (\w+) = (?:\w+ & )*\{$(.*?)^\};/gms);
const enums = bodies(/^declare enum (\w+) \{$(.*?)^\}/gms);
const made = new Map(Object.entries({ ID: gql.GraphQLID, String: gql.GraphQLString, Boolean: gql.GraphQLBoolean, Int: gql.GraphQLInt, Float: gql.GraphQLFloat }));

function fields(name, isInput) {
  const lines = [...(objects.get(name) ?? "").matchAll(/^ {2}([a-z]\w*)\??: (.*);$/gim)];
  const field = ([, field, type]) => {
    const args = isInput ? undefined : fields(`${name}${field[0].toUpperCase()}${field.slice(1)}Args`, true);
    return [field, { type: typeOf(type, isInput), args }];
  };
  return Object.fromEntries(lines.map(field));
}

function named(name, isInput) {
  const values = () => Object.fromEntries([...enums.get(name).matchAll(/"(.*)"/g)].map(([, value]) => [value, {}]));
  const make = () => {
    if (enums.has(name)) return new gql.GraphQLEnumType({ name, values: values() });
    if (!objects.has(name)) return new gql.GraphQLScalarType({ name });
    return new (isInput ? gql.GraphQLInputObjectType : gql.GraphQLObjectType)({ name, fields: () => fields(name, isInput) });
  };
  return made.get(name) ?? made.set(name, make()).get(name);
}

function typeOf(text, isInput) {
  const [, wrapper, inner] = text.match(/^(\w+)<(.*)>$/) ?? [];
  if (wrapper?.endsWith("Maybe")) return typeOf(inner, isInput).ofType;
  const name = text.match(/^Scalars\["(\w+)"\]$/)?.[1] ?? text.replace(/\W/g, "_");
  return new gql.GraphQLNonNull(wrapper ? new gql.GraphQLList(typeOf(inner, isInput)) : named(name, isInput));
}

export function linear(state) {
  const stages = ["unstarted", "started", "started", "completed"].map((type, index) => ({ id: `${type}-${index}`, type, position: -index }));
  // Shorter pages than were asked for, as a server may give.
  const connection = (nodes) => ({ after }) => {
    const end = Number(after ?? 0) + 2;
    return { nodes: nodes.slice(end - 2, end), pageInfo: { hasNextPage: end < nodes.length, endCursor: `${end}` } };
  };
  const find = (id) => state.tickets.find((ticket) => ticket.id === id.replace("uuid-", ""));
  const shown = ({ id, title, stage = "unstarted", blockers = [] }) => ({
    id: `uuid-${id}`, identifier: id, url: `https://linear.app/acme/issue/${id}/a-title`, title, state: { type: stage },
    team: { states: connection(stages) },
    inverseRelations: (page) => connection(blockers.map((other) => ({ type: "blocks", issue: shown(find(other)) })))(page),
  });
  const rootValue = {
    issue: ({ id }) => shown(find(id)),
    issues: ({ filter, after }) => {
      const label = filter.and.find((clause) => clause.labels).labels.some.name.eqIgnoreCase;
      return connection(state.tickets.filter((ticket) => ticket.label === label).map(shown).reverse())({ after });
    },
    issueUpdate: ({ id, input }) => {
      find(id).stage = stages.find((stage) => stage.id === input.stateId).type;
      return { success: state.changes.push(`${find(id).id} ${input.stateId}`) > 0 };
    },
    // There is one attachment for each URL.
    attachmentCreate: ({ input }) => {
      const change = `${find(input.issueId).id} ${input.url}`;
      return { success: state.changes.includes(change) || state.changes.push(change) > 0 };
    },
  };
  let schema;

  async function answer(_, __, { query, variables }) {
    schema ??= new gql.GraphQLSchema({ query: named("Query"), mutation: named("Mutation"), assumeValid: true });
    const result = await gql.graphql({ schema, source: query, variableValues: variables, rootValue });
    assert.equal(result.errors, undefined);
    return { body: result };
  }
  return { path: /^\/linear/, login: /^(token )?the-token$/, answer };
}

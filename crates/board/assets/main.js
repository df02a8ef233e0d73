// Each module listens on the document, so its handlers also cover elements that a refresh adds.

import "./actions.js";
import "./brief.js";
import "./decisions.js";
import "./diff.js";
import "./form.js";
import "./keys.js";
import "./log.js";
import "./preview.js";
import "./review.js";
import "./terminal.js";
import { start } from "./live.js";
import { openPage } from "./page.js";
import { dropOwnToken, keepToken, shareToken } from "./token.js";

keepToken();
if (await openPage()) {
  shareToken(document.getElementById("new") !== null);
  start();
} else if (dropOwnToken()) {
  location.reload();
}

// Each module listens on the document, so that what a refresh brings works like what was there.

import "./actions.js";
import "./decisions.js";
import "./diff.js";
import "./form.js";
import "./keys.js";
import "./log.js";
import "./review.js";
import "./terminal.js";
import { start } from "./live.js";
import { openPage } from "./page.js";
import { keepToken } from "./token.js";

keepToken();
if (await openPage()) start();

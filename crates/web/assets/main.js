// Each module listens on the document, so that what a refresh brings works like what was there.

import "./actions.js";
import "./form.js";
import "./keys.js";
import "./log.js";
import "./review.js";
import "./terminal.js";
import { start } from "./live.js";

start();

// Starts a preview of a task's work. The page then shows its link.

import { press, send } from "./actions.js";
import { notify, on } from "./dom.js";

on("click", "[data-preview]", (button) =>
  press(button, async () => {
    notify("Starting the preview. Its link appears once it has opened a port.");
    await send(button.dataset.preview ?? "", {}, { attempts: 1 });
    notify("The preview is ready.");
  }),
);

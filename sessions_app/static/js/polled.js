// A page with no stream of its own polls: often while it is visible, and slowly for its title while not.

import { refresh } from "./live.js";

setInterval(() => document.hidden || refresh(), 2000);
setInterval(() => document.hidden && refresh(), 30_000);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

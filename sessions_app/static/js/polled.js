// A page with no stream of its own asks again every two seconds while it is in view.

import "./actions.js";
import { refresh } from "./live.js";

const look = () => document.hidden || refresh();
setInterval(look, 2000);
document.addEventListener("visibilitychange", look);

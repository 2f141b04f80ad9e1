import { render } from "preact";
import { App } from "./App";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/goal.css";
import "./styles/steps.css";
import "./styles/pages.css";

render(<App />, document.getElementById("app") as HTMLElement);

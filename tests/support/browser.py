"""Debian's Chromium, headless, and JupyterLab as a user meets it there."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium(**options):
    """A page, whose `requested` lists every URL that it has asked for."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(**options)
        page.set_default_timeout(120_000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
        browser.close()


def log_in(page, token):
    page.fill("#password_input", token)
    page.click("#login_submit")


def run_in_new_notebook(page, code):
    """What the code prints, once the kernel has said that it is done."""
    page.locator('.jp-LauncherCard[data-category="Notebook"]').first.click()
    page.get_by_text("Ray (ray) | Idle").wait_for()
    page.locator(".jp-Notebook .cm-content").first.fill(code)
    page.keyboard.press("Shift+Enter")
    page.locator(".jp-InputPrompt", has_text="[1]").wait_for()
    outputs = page.locator(".jp-OutputArea-output")
    outputs.filter(has_text="answer").or_(outputs.filter(has_text="Traceback")).first.wait_for()
    return "\n".join(outputs.all_inner_texts())


_TERMINAL = """async command => {
    const headers = {"X-XSRFToken": document.cookie.match(/_xsrf=([^;]*)/)[1]};
    const {name} = await (await fetch("/api/terminals", {method: "POST", headers})).json();
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/terminals/websocket/${name}`);
    let text = "";
    socket.onopen = () => socket.send(JSON.stringify(["stdin", `${command}; echo the $((1 + 1))nd end\\r`]));
    await new Promise(done => {
        setTimeout(done, 30000);
        socket.onmessage = ({data}) => (text += JSON.parse(data)[1]).includes("the 2nd end") && done();
    });
    return text;
}"""


def run_in_terminal(page, command):
    """Through the terminal's own socket, since JupyterLab draws its text on a canvas."""
    return page.evaluate(_TERMINAL, command)


EVERYWHERE = """import ray, socket
ray.init()
where = ray.remote(num_cpus=0)(lambda: socket.gethostname())
pinned = [where.options(resources={"node:" + n["NodeManagerAddress"]: 0.01}) for n in ray.nodes() if n["Alive"]]
print("answer", sorted(ray.get([task.remote() for task in pinned])))"""

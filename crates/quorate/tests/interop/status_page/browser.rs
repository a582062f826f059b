//! Headless Chromium, through WebDriver.

use std::{env, fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use quorate_harness::{Endpoint, Ports, Process, eventually};
use serde_json::{Value, json};

use crate::{node::Isolated, programs};

pub struct Browser {
    driver: Endpoint,
    session: String,
    _process: Process,
    _ports: Ports,
}

impl Browser {
    /// Only where it can reach nothing else. It is root there, so it has no sandbox of its own.
    pub async fn start(_: &Isolated, folder: &Path) -> Self {
        let (tree, ports, fonts) = (programs::tree("chromium"), Ports::reserve(1), folder.join("fonts.conf"));
        let config = format!("<fontconfig><dir>{}/usr/share/fonts</dir></fontconfig>", tree.display());
        fs::write(&fonts, config).unwrap();
        let libraries = ["libraries", "libraries/pulseaudio", "usr/lib/chromium"].map(|path| tree.join(path));
        let mut command = Command::new(tree.join("usr/bin/chromedriver"));
        command.env("LD_LIBRARY_PATH", env::join_paths(libraries).unwrap()).env("FONTCONFIG_FILE", fonts);
        command.env("HOME", folder).env("TMPDIR", folder).arg(format!("--port={}", ports.get(0)));
        let (_process, driver) =
            (Process::spawn(&mut command, &folder.join("chromedriver")), Endpoint::plain(ports.get(0)));
        eventually("the driver", async || driver.request("GET", "/status", "").await).await;
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-component-update",
            "--disable-background-networking",
            "--window-size=1400,1400",
        ];
        let options = json!({"binary": tree.join("usr/lib/chromium/chromium"), "args": arguments});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}});
        let reply = driver.post("/session", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        let session = format!("/session/{}", reply.json()["value"]["sessionId"].as_str().expect(&reply.body));
        Self { driver, session, _process, _ports: ports }
    }

    async fn order(&self, command: &str, arguments: Value) -> Value {
        let reply = self.driver.post(&format!("{}/{command}", self.session), arguments).await;
        assert_eq!(reply.status, 200, "{command}: {reply:?}");
        reply.json()["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.order("url", json!({"url": url})).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.order("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// As it is shown.
    pub async fn wait_for_text(&self, selector: &str, wanted: &str) {
        let read = format!(
            "(it => it.checkVisibility() ? it.textContent : '')(document.querySelector({selector:?}))"
        );
        eventually(wanted, async || {
            // The page may be loading anew.
            let script = json!({"script": format!("return {read}"), "args": []});
            let text =
                self.driver.post(&format!("{}/execute/sync", self.session), script).await.json()["value"]
                    .take();
            text.as_str().is_some_and(|text| text.contains(wanted)).then_some(()).ok_or(text)
        })
        .await;
    }

    async fn find(&self, selector: &str) -> String {
        let found = self.order("element", json!({"using": "css selector", "value": selector})).await;
        found.as_object().unwrap().values().next().unwrap().as_str().unwrap().into()
    }

    pub async fn click(&self, selector: &str) {
        self.order(&format!("element/{}/click", self.find(selector).await), json!({})).await;
    }

    /// With a finger or a mouse, which then stays where it is.
    pub async fn press(&self, pointer: &str, selector: &str) {
        let element = json!({"element-6066-11e4-a52e-4f735466cecf": self.find(selector).await});
        self.evaluate(&format!("document.querySelector({selector:?}).scrollIntoView()")).await;
        let steps = json!([
            {"type": "pointerMove", "origin": element, "x": 0, "y": 0}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0},
        ]);
        let source = json!({"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}, "actions": steps});
        self.order("actions", json!({"actions": [source]})).await;
    }

    pub async fn hide(&self) {
        self.order("window/minimize", json!({})).await;
        eventually("the page to be hidden", async || {
            (self.evaluate("document.hidden").await == true).then_some(()).ok_or(())
        })
        .await;
    }

    pub async fn become_a_phone(&self) {
        let screen = json!({"width": 390, "height": 1500, "deviceScaleFactor": 1, "mobile": true});
        self.order(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}),
        )
        .await;
    }

    /// WCAG AA, for all text that is shown.
    pub async fn assert_contrast(&self) {
        let faint = "(() => {
            const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
            const paint = (colour) => { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); };
            const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
            const light = () => [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => sum + weight * linear(canvas.getImageData(0, 0, 1, 1).data[at] / 255), 0.05);
            const behind = (it) => { if (it) { behind(it.parentElement); paint(getComputedStyle(it).backgroundColor); } };
            const hasText = (it) => it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim());
            return [...document.querySelectorAll('body *')].filter(hasText).filter((it) => {
                behind(it);
                const back = light();
                paint(getComputedStyle(it).color);
                return Math.max(back / light(), light() / back) < 4.5;
            }).map((it) => it.outerHTML);
        })()";
        assert_eq!(self.evaluate(faint).await, json!([]));
    }

    /// A new line in `text` is the Enter key.
    pub async fn type_into(&self, selector: &str, text: &str) {
        let element = self.find(selector).await;
        self.order(&format!("element/{element}/clear"), json!({})).await;
        self.order(&format!("element/{element}/value"), json!({"text": text})).await;
    }

    /// Scripts' errors and breaches of the page's policy. Refused calls are not among them.
    pub async fn complaints(&self) -> Vec<Value> {
        let log = self.order("se/log", json!({"type": "browser"})).await;
        log.as_array()
            .unwrap()
            .iter()
            .filter(|it| it["source"] != "network" && it["level"] == "SEVERE")
            .cloned()
            .collect()
    }

    pub async fn use_dark_colours(&self) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
        self.order("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": features}))
            .await;
    }

    /// For a person to look at, in `target/tmp`.
    pub async fn photograph(&self, name: &str) {
        let picture = self.driver.get(&format!("{}/screenshot", self.session)).await.json();
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("status-page-{name}.png"));
        fs::write(path, BASE64_STANDARD.decode(picture["value"].as_str().unwrap()).unwrap()).unwrap();
    }
}

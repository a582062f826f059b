use quorate_harness::V2Reply;
use serde_json::{Value, json};

use super::{Pair, Request};

/// Most steps cost each side a round of bcrypt.
const STEPS: usize = 400;
const USERS: &[&str] = &["root", "ann", "ann", "bob"];
const ROLES: &[&str] = &["root", "guest", "app", "app", "ops"];
const PATTERNS: &[&str] = &["/a", "/a/*", "/b*", "/*"];

/// etcd keeps users in its tree, so each change of one takes an index there.
fn blur(reply: &mut V2Reply) {
    reply.headers.clear();
    if let Some(body) = reply.body.as_object_mut() {
        body.retain(|name, _| !matches!(name.as_str(), "index" | "node" | "prevNode"));
    }
}

impl Pair {
    fn some_of(&mut self, choices: &[&str]) -> Value {
        match self.rng.usize(..4) {
            0 => Value::Null,
            count => (1..count).map(|_| self.pick(choices)).collect(),
        }
    }

    fn user_body(&mut self, name: &str) -> Value {
        let mut body = json!({"user": name, "password": self.pick(&["pw", "pw", ""])});
        for field in ["roles", "grant", "revoke"] {
            if self.rng.u8(..3) == 0 {
                body[field] = self.some_of(&ROLES[1..]);
            }
        }
        body
    }

    fn role_body(&mut self, name: &str) -> Value {
        let mut body = json!({"role": name});
        for field in ["permissions", "grant", "revoke"] {
            if self.rng.u8(..3) == 0 {
                body[field] = json!({"kv": {"read": self.some_of(PATTERNS), "write": [self.pick(PATTERNS)]}});
            }
        }
        body
    }

    fn auth_request(&mut self) -> Request {
        let (user, role) = (self.pick(USERS), self.pick(ROLES));
        let mut method = self.pick(&["PUT", "PUT", "PUT", "PUT", "GET", "GET", "DELETE"]);
        let mut login = self.pick(&[
            Some("root:pw"),
            Some("root:pw"),
            Some("root:pw"),
            Some("root:pw"),
            Some("ann:pw"),
            None,
        ]);
        let (path, body) = match self.rng.u8(..20) {
            0..5 => (format!("auth/users/{user}"), self.user_body(user).to_string()),
            5..10 => (format!("auth/roles/{role}"), self.role_body(role).to_string()),
            10..12 => ("auth/enable".into(), String::new()),
            12 => (self.pick(&["auth/users", "auth/roles/", "auth/users/a/b"]).into(), String::new()),
            13 => {
                let body = self.pick(&["{", r#"{"user":1,"role":1}"#, "{}"]);
                (self.pick(&["auth/users/ann", "auth/roles/app"]).into(), body.into())
            }
            _ => {
                login =
                    self.pick(&[Some("ann:pw"), Some("ann:pw"), Some("bob:pw"), Some("root:wrong"), None]);
                method = self.pick(&["GET", "PUT"]);
                // etcd forgets to ask whether a guest's request is recursive.
                let recursive = login.is_some() && self.rng.bool();
                let key = self.pick(&["a", "a/", "a/k", "bb", "c"]);
                (format!("keys/{key}?recursive={recursive}"), String::new())
            }
        };
        Request { login, method, path, body: if method == "PUT" { body } else { String::new() } }
    }
}

#[tokio::test]
async fn auth_answers_as_etcds_does() {
    let mut pair = Pair::start().await;
    for _ in 0..STEPS {
        let request = pair.auth_request();
        let theirs = pair.ask_etcd(&request).await;
        pair.compare(&request, theirs, blur).await;
    }
    pair.assert_seen("200 201 400 401 403 404 405 409 error-110 get set");
}

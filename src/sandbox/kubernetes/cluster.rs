//! The calls to the API server, in one namespace. Objects stay plain JSON: their Rust types are slow to build.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use hyper::{Method, Request};
use kube::client::AuthError;
use kube::config::{ExecInteractiveMode, KubeConfigOptions};
use kube::{Client, Config};
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::{channels, client};
use crate::config::{parse_object_name, variable};
use crate::sandbox::Process;
use crate::util::text;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const WATCH_AGAIN: Duration = Duration::from_secs(1);
/// A WebSocket opens with `get`, and newer clusters ask for `create` as well.
const RIGHTS: [(&str, &[&str]); 4] = [
    ("pods", &["create", "delete", "list", "watch"]),
    ("pods/attach", &["create", "get"]),
    ("pods/exec", &["create", "get"]),
    ("events", &["list"]),
];

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    address: String,
    namespace: String,
}

impl Cluster {
    /// Reads the credentials, and sends nothing yet.
    pub async fn find(namespace: Option<&str>) -> Result<Self> {
        let mut config = read_config().await?;
        if let Some(plugin) = &mut config.auth_info.exec {
            // Standard input is the agent's, or the screen's.
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{}{port}", url.host().unwrap_or_default());
        let namespace = namespace.unwrap_or(config.default_namespace.trim());
        let namespace = parse_object_name(namespace).with_context(|| format!("{namespace:?} is no namespace"))?;
        // A credential plugin runs here.
        let client = tokio::task::spawn_blocking(|| client::new(config)).await?;
        let client =
            client.map_err(|error| anyhow!("cannot sign in to the cluster at {address}: {}", cause(&error)))?;
        Ok(Self { client, address, namespace })
    }

    /// Describes the cluster, if the account may do all that sandbook does there.
    pub async fn check_rights(&self) -> Result<String> {
        let Self { address, namespace, .. } = self;
        let mut missing = Vec::new();
        for (what, verb) in RIGHTS.iter().flat_map(|(what, verbs)| verbs.iter().map(move |verb| (what, verb))) {
            let (resource, part) = what.split_once('/').unwrap_or((what, ""));
            let wanted = json!({"namespace": namespace, "verb": verb, "resource": resource, "subresource": part});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            let review = json!({"spec": {"resourceAttributes": wanted}});
            let answer = self.ask("tell what this account may do", request(Method::POST, path, Some(&review))?).await?;
            if answer["status"]["allowed"] != true {
                missing.push(format!("{verb} {what}"));
            }
        }
        ensure!(
            missing.is_empty(),
            "in the namespace {namespace}, this account may not {}. Give it the Role of deploy/kubernetes/role.yaml.",
            missing.join(", ")
        );
        Ok(format!("{address}, in the namespace {namespace}"))
    }

    pub async fn create(&self, pod: &Value) -> Result<()> {
        let request = request(Method::POST, &self.path("pods", &[]), Some(pod))?;
        let created = async {
            loop {
                match self.client.request_text(request.clone()).await {
                    // Pods that are made at once race to update their quota.
                    Err(kube::Error::Api(status)) if status.reason == "Conflict" => {
                        tokio::time::sleep(Duration::from_millis(fastrand::u64(50..500))).await;
                    }
                    other => return other.map(drop),
                }
            }
        };
        self.explained("create a pod", created).await
    }

    /// Never by force: a kubelet of 1.34 can crash when a pod vanishes that it takes for running.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let request = request(Method::DELETE, &self.path(&format!("pods/{name}"), &[]), None)?;
        let deleted = async {
            match self.client.request_text(request).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other.map(drop),
            }
        };
        self.explained(&format!("delete the pod {name}"), deleted).await
    }

    pub async fn list(&self, kind: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut list = self.ask(&format!("list {kind}"), request(Method::GET, &self.path(kind, query), None)?).await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// The pod as it is, and after each change. It goes on after an error, and never ends.
    pub fn watch(&self, name: &str) -> BoxStream<'static, Result<Value>> {
        let path = self.path("pods", &[("watch", "true"), ("fieldSelector", &format!("metadata.name={name}"))]);
        let cluster = self.clone();
        let watches = stream::iter([Duration::ZERO]).chain(stream::repeat(WATCH_AGAIN)).then(move |pause| {
            let cluster = cluster.clone();
            let request = request(Method::GET, &path, None);
            async move {
                tokio::time::sleep(pause).await;
                let body = cluster.explained("watch a pod", cluster.client.request_stream(request?)).await?;
                let lines = body.lines().take_while(|line| std::future::ready(line.is_ok()));
                anyhow::Ok(lines.filter_map(|line| std::future::ready(line.ok().as_deref().and_then(pod_in).map(Ok))))
            }
        });
        watches.try_flatten().boxed()
    }

    /// The streams of the container's first process.
    pub async fn attach(&self, name: &str, container: &str) -> Result<Process> {
        self.connect("attach to a pod", &format!("pods/{name}/attach"), vec![("container", container)]).await
    }

    /// The command is part of a URL, which is limited in length and which clusters keep in their logs.
    pub async fn exec(&self, name: &str, container: &str, command: &[&str]) -> Result<Process> {
        let query = command.iter().map(|word| ("command", *word)).chain([("container", container)]).collect();
        self.connect("run a command in a pod", &format!("pods/{name}/exec"), query).await
    }

    async fn connect(&self, what: &str, route: &str, mut query: Vec<(&str, &str)>) -> Result<Process> {
        query.extend(["stdin", "stdout", "stderr"].map(|stream| (stream, "true")));
        let request = request(Method::GET, &self.path(route, &query), None)?;
        Ok(channels::process(self.explained(what, self.client.connect(request)).await?))
    }

    fn path(&self, route: &str, query: &[(&str, &str)]) -> String {
        let query = Serializer::new(String::new()).extend_pairs(query).finish();
        format!("/api/v1/namespaces/{}/{route}?{query}", self.namespace)
    }

    async fn ask(&self, what: &str, request: Request<Vec<u8>>) -> Result<Value> {
        let answer = self.explained(what, self.client.request_text(request)).await?;
        serde_json::from_str(&answer).with_context(|| format!("{} does not answer as Kubernetes does", self.address))
    }

    async fn explained<T>(&self, what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let address = &self.address;
        let silent = |why: String| anyhow!("the cluster at {address} does not answer ({why}). Check the kubeconfig.");
        match tokio::time::timeout(ANSWER_TIMEOUT, call).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                let remedy = match status.code {
                    401 => ". Sign in to it again.",
                    403 if status.message.contains(" cannot ") => ". See deploy/kubernetes/role.yaml.",
                    404 if status.message.starts_with("namespaces") => ". Create it, or choose another --namespace.",
                    _ => "",
                };
                Err(anyhow!("the cluster would not {what}: {}{remedy}", status.message))
            }
            Ok(Err(error @ (kube::Error::Auth(_) | kube::Error::UpgradeConnection(_)))) => {
                Err(anyhow!("cannot {what} at {address}: {}", cause(&error)))
            }
            Ok(Err(error)) => Err(silent(anyhow!(error).root_cause().to_string())),
            Err(_) => Err(silent(format!("{} s passed", ANSWER_TIMEOUT.as_secs()))),
        }
    }
}

/// A kubeconfig that is there is the only thing tried, so that cells never land on another cluster.
async fn read_config() -> Result<Config> {
    let is_at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    if variable("KUBECONFIG").is_none() && !is_at_home {
        let none = "there is no cluster: KUBECONFIG is not set, and ~/.kube/config does not exist";
        variable("KUBERNETES_SERVICE_HOST").context(none)?;
        return Config::incluster().map_err(|error| anyhow!("cannot use this pod's service account: {error}"));
    }
    let config = Config::from_kubeconfig(&KubeConfigOptions::default()).await;
    config.map_err(|error| anyhow!("cannot use the kubeconfig: {}", first_line(&error)))
}

/// Without what a credential plugin printed as its answer.
fn cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            format!("{cmd} failed ({}): {}", out.status, text::one_line(&String::from_utf8_lossy(&out.stderr)))
        }
        other => first_line(other),
    }
}

/// The later lines quote the text that could not be parsed, with its tokens.
fn first_line(error: &dyn std::error::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn request(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>> {
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    Ok(Request::builder().method(method).uri(path).header("Content-Type", "application/json").body(body)?)
}

/// A pod that has been deleted is marked like one that is being deleted.
fn pod_in(line: &str) -> Option<Value> {
    let mut event: Value = serde_json::from_str(line).ok()?;
    let mut pod = event.get_mut("object").filter(|object| object["kind"] == "Pod")?.take();
    if event["type"] == "DELETED" {
        pod.get_mut("metadata")?.as_object_mut()?.entry("deletionTimestamp").or_insert("".into());
    }
    Some(pod)
}

//! Pods, on a real API server and kubelet. sandbook has only the rights of the shipped Role there.

use nix::sys::signal::{SIGKILL, SIGTERM};

use crate::support::*;

macro_rules! world {
    () => {
        match World::on(Sandbox::Kubernetes) {
            Some(world) => world,
            None => return,
        }
    };
}

fn name_of(pod: &Value) -> String {
    pod["metadata"]["name"].as_str().unwrap().into()
}

fn names(world: &World) -> Vec<String> {
    world.namespace().pods().iter().map(name_of).collect()
}

fn evict(world: &World, pod: &str) {
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", world.namespace().name);
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    world.namespace().feed(&["create", "--raw", &path], &eviction.to_string());
}

fn start_container(service: &Service, arguments: Value) -> String {
    service.call("sandbox_initialize", arguments).ok().rsplit(' ').next().unwrap().into()
}

#[track_caller]
fn refusal(world: &World, flags: &[&str]) -> String {
    world.sandbook(&["run", "-c", "print(6 * 7, 'ran')"]).args(flags).exits(1).lacks("42 ran").clone()
}

#[test]
fn a_pod_is_closed_and_limited_and_leaves_nothing() {
    let world = world!();
    let mut agent = world.with_mock().agent(&["--pids", "24", "--memory", "128m", "--cpus", "1.5"]);
    agent.ok("import os, subprocess\nkept = 'a private word'\nkept").has("a private word");
    let status = agent.ok("print(open('/proc/self/status').read())");
    status.has("CapEff:\t0000000000000000").has("NoNewPrivs:\t1").has("Seccomp:\t2").lacks("Uid:\t0");
    agent.ok("print(os.getcwd(), dict(os.environ))").has("/app ").lacks("KUBERNETES");
    agent.error("os.listdir('/var/run/secrets')").has("FileNotFoundError");
    agent.error("open('/var/tmp/new', 'w')").has("Read-only");
    agent.error("open('/tmp/big', 'wb').write(bytes(40 << 20))").has("No space");
    agent.ok("os.remove('/tmp/big')");
    agent.error("naps = []\nfor _ in range(24): naps.append(subprocess.Popen(['sleep', '99']))").has("BlockingIOError");
    agent.ok("for nap in naps: nap.kill(); nap.wait()");
    agent.error("await runtime.allow('files', 'read')");

    let [pod] = &world.namespace().pods()[..] else { panic!("not one pod") };
    let spec = &pod["spec"];
    assert_eq!((&spec["activeDeadlineSeconds"], &spec["enableServiceLinks"]), (&json!(86400), &json!(false)));
    assert_eq!(spec["containers"][0]["resources"]["limits"], json!({"cpu": "1500m", "memory": "128Mi"}));
    assert_eq!(world.namespace().kubectl(&["logs", "--all-containers", &name_of(pod)]).exits(0), "");

    agent.error("import ctypes; ctypes.string_at(0)");
    agent.ok("kept").has("a private word");
    agent.error("b'a' * (300 << 20)").has("memory");
    assert_eq!(agent.ok("6 * 7"), "42");
    // As Linux does when it picks a second victim.
    agent.error("import os, time; os.kill(os.getppid(), 9); time.sleep(60)").has("memory").has("%resume");
    assert_eq!(agent.ok("6 * 7"), "42");
    agent.process.signal(SIGTERM);
    eventually("the pod was gone", || names(&world).is_empty());
}

#[test]
fn a_pod_with_a_network_runs_no_cell() {
    let world = world!();
    refusal(&world, &["--runtime-class", "networked"]).has("API service").has("deploy/kubernetes/network-policy.yaml");
    eventually("the pod was gone", || names(&world).is_empty());
}

#[test]
fn a_pod_that_cannot_be_made_gives_the_clusters_reason() {
    let world = world!();
    // The node looks for this registry on its own loopback.
    let absent = "localhost:1/absent";
    let cases: [(&[&str], &str); 5] = [
        (&["--memory", "99999g"], "Insufficient memory"),
        (&["--image", absent], "cannot pull the image localhost:1/absent"),
        (&["--image", "localhost/sandbook-shell:test"], "needs python3"),
        (&["--runtime-class", "absent"], "RuntimeClass \"absent\" not found"),
        (&["--namespace", "kube-system"], "deploy/kubernetes/role.yaml"),
    ];
    std::thread::scope(|scope| {
        for (flags, reason) in cases {
            let world = &world;
            scope.spawn(move || refusal(world, flags).has(reason).len());
        }
    });
    eventually("the pods were gone", || names(&world).is_empty());
}

#[test]
fn an_evicted_pod_says_so_and_the_session_goes_on() {
    let world = world!();
    let mut agent = world.with_mock().agent(&[]);
    let cell = agent.begin("mcp_mock.echo()\nimport time; time.sleep(600)");
    eventually("the cell ran", || world.mock_saw("tools/call") == 1);
    evict(&world, &names(&world)[0]);
    agent.finish(cell).error().has("was evicted").has("EvictionByEvictionAPI");
    agent.ok("6 * 7").has("42");
}

#[test]
fn a_pod_ends_at_its_deadline() {
    let world = world!();
    let mut agent = world.agent(&[]);
    agent.ok("import time");
    let cell = agent.begin("time.sleep(600)");
    let sooner = json!({"spec": {"activeDeadlineSeconds": 1}}).to_string();
    world.namespace().kubectl(&["patch", "pod", &names(&world)[0], "--patch", &sooner]).exits(0);
    agent.finish(cell).error().has("--pod-lifetime").has("DeadlineExceeded");
}

#[test]
fn a_killed_hosts_pod_ends_and_is_collected_but_a_living_ones_is_not() {
    let world = world!();
    let (mut living, mut killed) = (world.with_mock().agent(&[]), world.agent(&[]));
    living.ok("x = 42");
    killed.begin("mcp_mock.echo()\nwhile True: pass");
    eventually("the cell ran", || world.mock_saw("tools/call") == 1);
    killed.process.signal(SIGKILL);
    eventually("its pod ended", || world.namespace().pods().iter().any(|pod| pod["status"]["phase"] == "Succeeded"));
    world.sandbook(&["doctor"]).exits(0).has("ok    cluster").has("ok    sandbox: kubernetes");
    eventually("one pod was left", || names(&world).len() == 1);
    assert_eq!(living.ok("x"), "42");
}

#[test]
fn a_session_takes_a_warm_pod_and_the_pool_is_filled_again() {
    let world = world!();
    let mut service = Service::start(&world, &["--warm", "1"]);
    let await_warm = |count| {
        eventually("a pod was warm", || world.read("service.log").matches("a warm pod is ready").count() == count);
    };
    service.ok("/mcp", "open('mark', 'w').close()");
    await_warm(1);
    let before = world.namespace().pods();
    service.ok("/mcp/new", "import os\nprint(os.listdir())\nopen('taken', 'w').close()").has("[]");
    let listing = |pod: &Value| world.namespace().kubectl(&["exec", &name_of(pod), "--", "ls", "/app"]).exits(0);
    before.iter().map(listing).collect::<String>().has("mark").has("taken");

    await_warm(2);
    let spare = names(&world).into_iter().find(|name| before.iter().all(|pod| name_of(pod) != *name)).unwrap();
    evict(&world, &spare);
    await_warm(3);
    assert_eq!(service.ok("/mcp/newer", "6 * 7"), "42");
    service.process.signal(SIGTERM);
    eventually("the pods were gone", || names(&world).is_empty());
}

#[test]
fn a_named_image_is_a_pod_too_and_its_loss_is_explained() {
    let world = world!();
    let service = Service::start(&world, &["--pids", "20"]);
    let id = start_container(&service, json!({"image": "localhost/sandbook-shell:test"}));
    let sh = |command: &str| service.call("sandbox_exec", json!({"container_id": id, "commands": command}));
    sh("python3").error().has("not found");
    sh("grep processes /proc/self/limits").ok().has(" 24 ");
    sh(&format!("printf %s '{}\n' | wc -c", "é".repeat(50_000))).ok().has("\n100001");
    let pods = world.namespace().pods();
    let pod = pods.iter().find(|pod| pod["spec"]["containers"][0]["image"] == "localhost/sandbook-shell:test").unwrap();
    assert_eq!(pod["spec"]["initContainers"][0]["image"], "localhost/sandbook-python:test");
    evict(&world, &name_of(pod));
    eventually("it was gone", || sh("true").text.contains("is gone: the pod"));
    sh("true").error().has("was evicted");
}

#[test]
fn only_the_container_tools_get_the_network_that_was_asked_for() {
    let world = world!();
    let service = Service::start(&world, &["--network", "--runtime-class", "networked"]);
    start_container(&service, json!({}));
    let pods = world.namespace().pods();
    let running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running");
    assert_eq!(running.map(|pod| &pod["metadata"]["labels"]["sandbook.network"]).collect::<Vec<_>>(), ["open"]);
    Reply::of(&service.cell("/mcp", "1").1).error().has("API service");
}

#[test]
fn a_pod_that_waits_for_a_node_does_not_hold_up_the_exit() {
    let world = world!();
    let mut agent = world.agent(&["--memory", "99999g"]);
    agent.begin("1");
    eventually("there was a pod", || names(&world).len() == 1);
    agent.process.signal(SIGTERM);
    eventually("the pod was gone", || names(&world).is_empty());
    assert!(agent.remains().iter().all(|message| !message.to_string().contains("cannot be scheduled")));
}

/// The files as shipped, but for the images: the service runs this build, from a volume.
#[test]
fn the_deployment_serves_with_its_own_account() {
    let world = world!();
    let kubectl = |arguments: &[&str]| world.namespace().kubectl_anywhere(arguments);
    for file in files_under(&project("deploy/kubernetes")) {
        world.write(&format!("work/shipped/{}", file.file_name().unwrap().display()), std::fs::read(&file).unwrap());
    }
    let (image, name) = ("localhost/sandbook-python:test", &world.namespace().name);
    let container = json!({"name": "sandbook", "image": image, "command": ["/sandbook"],
        "env": [{"name": "SANDBOOK_IMAGE", "value": image}, {"name": "SANDBOOK_SEARCH", "value": "words"}],
        "volumeMounts": [{"name": "program", "mountPath": "/sandbook", "readOnly": true}]});
    let pod = json!({"runtimeClassName": "networked", "containers": [container],
        "volumes": [{"name": "program", "persistentVolumeClaim": {"claimName": "program"}}]});
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "sandbook", "namespace": "sandbook"}, "spec": {"template": {"spec": pod}}});
    let (modes, size) = (["ReadOnlyMany"], json!({"storage": "1Gi"}));
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "accessModes": modes, "capacity": size, "hostPath": {"path": env!("CARGO_BIN_EXE_sandbook")},
        "claimRef": {"namespace": "sandbook", "name": "program"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": "program", "namespace": "sandbook"},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "sandbook", "namespace": "sandbook"}, "stringData": {"key": KEY}});
    // This cluster makes no volumes by itself.
    let data = world.path("data");
    std::fs::create_dir(&data).unwrap();
    std::os::unix::fs::chown(&data, Some(10001), Some(10001)).unwrap();
    let data_volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{name}-data")}, "spec": {
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}, "hostPath": {"path": data},
        "claimRef": {"namespace": "sandbook", "name": "sandbook-data"}}});
    world.write("work/more.yaml", format!("---\n{data_volume}\n---\n{volume}\n---\n{claim}\n---\n{secret}"));
    let overlay = json!({"resources": ["shipped", "more.yaml"], "patches": [{"patch": patch.to_string()}]});
    let folder = world.write("work/kustomization.yaml", overlay.to_string()).with_file_name("");
    kubectl(&["delete", "namespace", "sandbook", "sandbook-sandboxes", "--ignore-not-found"]).exits(0);
    kubectl(&["apply", "--kustomize"]).arg(&folder).exits(0).lacks("Warning");
    kubectl(&["--namespace=sandbook", "rollout", "status", "deployment/sandbook", "--timeout=120s"]).exits(0);

    let inside =
        |command: &[&str]| kubectl(&["--namespace=sandbook", "exec", "service/sandbook", "--"]).args(command).exits(0);
    let call =
        json!({"command": {"method": "tools/call", "params": {"name": "run_python", "arguments": {"code": "6 * 7"}}}});
    let client = "import sys, urllib.request as web\n\
        request = web.Request('http://localhost:3000/api/v1', sys.argv[1].encode(), {'Authorization': sys.argv[2]})\n\
        print(web.urlopen(request).read().decode())";
    inside(&["python3", "-c", client, &call.to_string(), &format!("Bearer {KEY}")]).has(r#""text":"42"#);
    assert!(files_under(&data).iter().any(|file| file.ends_with("journal.jsonl")));
    inside(&["/sandbook", "doctor"]).has("in the namespace sandbook-sandboxes");
    kubectl(&["--namespace=sandbook-sandboxes", "get", "networkpolicy/sandbook-closed", "quota/sandbook"]).exits(0);
    let account = "--as=system:serviceaccount:sandbook:sandbook";
    kubectl(&["auth", "can-i", "create", "pods", "--namespace=sandbook", account]).exits(1);
    kubectl(&["delete", "--wait=false", "--kustomize"]).arg(&folder).exits(0);
}

#[test]
fn doctor_names_the_rights_that_are_missing() {
    let world = world!();
    let patch = json!([{"op": "replace", "path": "/rules/0/verbs", "value": ["list", "watch"]}]).to_string();
    world.namespace().kubectl(&["patch", "role", "sandbook", "--type=json", "--patch", &patch]).exits(0);
    world.sandbook(&["doctor"]).exits(1).has("may not create pods, delete pods.").has("role.yaml");
}

#[test]
fn settings_and_kubeconfigs_that_cannot_work_are_refused() {
    let world = World::new();
    let pods = ["--sandbox", "kubernetes"];
    refusal(&world, &["--runtime-class", "gvisor"]).has("cannot honour --runtime-class");
    world.sandbook(&["run", "-c", "1", "--namespace", "../other"]).exits(2).has("--namespace");
    refusal(&world, &pods).has("KUBECONFIG is not set");
    world.write("home/.kube/config", "users:\n- user: {token: a-private-word, [}\n");
    refusal(&world, &pods).has("cannot use the kubeconfig").lacks("a-private-word");

    let web = Web::http(&world);
    let mut config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": web.url}}]});
    world.write("home/.kube/config", config.to_string());
    drop(web);
    refusal(&world, &pods).has("does not answer");
    refusal(&world, &[&pods[..], &["--mount", ".:/data"]].concat()).has("cannot honour --mount");

    for (script, reason) in
        [("echo a-private-word; echo expired >&2; exit 1", "expired"), ("echo '{a-private-word: [}'", "parse")]
    {
        let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
        config["users"] = json!([{"name": "u", "user": {"exec": plugin}}]);
        config["contexts"][0]["context"]["user"] = json!("u");
        world.write("home/.kube/config", config.to_string());
        refusal(&world, &pods).has("cannot sign in").has(reason).lacks("a-private-word");
    }
}

#[test]
fn a_self_signed_cluster_is_trusted_only_with_its_own_certificate() {
    let (world, other) = (World::new(), World::new());
    let Some((web, _other)) = Web::https(&world).zip(Web::https(&other)) else { return };
    let refusal_with = |authority: &World| {
        let server = format!("{}/forbidden", web.url);
        let cluster = json!({"server": server, "certificate-authority": authority.path("web.pem")});
        let config = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"token": "a-private-word"}}]});
        world.write("home/.kube/config", config.to_string());
        refusal(&world, &["--sandbox", "kubernetes"])
    };
    refusal_with(&other).has("invalid peer certificate");
    assert_eq!(web.saw(), "");
    refusal_with(&world).has("would not create a pod");
    web.saw().has("Bearer a-private-word");
}

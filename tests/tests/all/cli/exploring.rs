//! `vktape view`: its server and its page, and the tests in `json/page/tests` that drive the page in Chromium.

use super::forged::{Forge, QUEUES};
use super::notes::with_gaps;
use ash::vk::ObjectType;
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use vktape_format::note::Note;
use vktape_json::explorer::MOST_CALLS_IN_HTML;
use vktape_tests::{Rig, repository};

const MARKUP: &str = "</script><img src=x onerror=alert(1)>";

fn keep_as(rig: &Rig, name: &str) {
    std::fs::rename(rig.path("trace"), rig.path(name)).unwrap();
}

/// Every name in it is markup, and its values are those that JSON is bad at.
fn odd_trace(rig: &Rig) {
    let (mut forge, name) = (Forge::of_program(rig, MARKUP), json!([MARKUP.as_bytes(), b"\xff"].concat()));
    forge.note(Note::Thread { tid: 1, name: MARKUP.into() });
    forge.name(ObjectType::QUEUE, QUEUES[0], name.clone());
    forge.begin(0xc0);
    forge.call("vkCmdBeginDebugUtilsLabelEXT", json!({ "commandBuffer": 0xc0, "pLabelInfo": { "pLabelName": name } }));
    forge.call(
        "vkCmdSetBlendConstants",
        json!({ "commandBuffer": 0xc0, "blendConstants": ["NaN", "inf", "-inf", "0.1"] }),
    );
    forge.call("vkCmdFillBuffer", json!({ "commandBuffer": 0xc0, "size": u64::MAX }));
    forge.buffer(0xb0, 64);
    forge.make("vkCreateFence", json!({}), json!({ "pFence": 0xf0 }));
    let batch = json!({ "pCommandBuffers": vec![0xc0; 1000] });
    forge.enter("vkQueueSubmit", json!({ "queue": QUEUES[0], "pSubmits": [batch], "fence": 0xf0 }));
    forge.die(libc::SIGSEGV);
}

#[test]
fn the_page_works_in_chromium() {
    let (rig, page) = (Rig::lavapipe(), repository().join("json/page"));
    let has_tools = "command -v chromium && node -e 'process.exit(Number(parseInt(process.versions.node) < 20))'";
    if !page.join("node_modules").exists() || rig.job("sh -c").arg(has_tools).run().status != 0 {
        return vktape_tests::missing("Chromium with Node.js 20");
    }
    for (name, line, status) in [
        ("threads", "programs render-on-threads 12", 0),
        ("crashed", "programs render-on-threads 3 1", 128 + libc::SIGSEGV),
        ("large", "workloads calls 1 1", 0),
    ] {
        rig.capture("", line).exits(status);
        keep_as(&rig, name);
    }
    with_gaps(&rig, MARKUP);
    keep_as(&rig, "gaps");
    odd_trace(&rig);
    keep_as(&rig, "odd");
    for file in ["timeline.test.js", "traces.test.js"] {
        let finished = rig.job("node --test-reporter=dot").arg(page.join("tests").join(file)).run();
        assert!(finished.status == 0 && finished.stdout.starts_with("....."), "{}{}", finished.stdout, finished.stderr);
    }
}

#[test]
fn the_server_wants_its_token_and_a_loopback_host() {
    let rig = Rig::null();
    odd_trace(&rig);
    let browser = rig.write("browser", "#!/bin/sh\necho \"$1\" >opened.part && mv opened.part opened\n");
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    let start = || {
        _ = std::fs::remove_file(rig.path("opened"));
        let mut server = rig.job("vktape view trace").env("BROWSER", &browser).start();
        server.wait_until(|| rig.path("opened").exists());
        let url = std::fs::read_to_string(rig.path("opened")).unwrap();
        let (port, token) = url.strip_prefix("http://127.0.0.1:").unwrap().trim_end().split_once('/').unwrap();
        (server, port.parse::<u16>().unwrap(), token.trim_end_matches('/').to_owned())
    };
    let ((server, port, token), (_, _, other_token)) = (start(), start());
    assert!(token.len() == 32 && token != other_token);
    let status = |line: &str, headers: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
        stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap();
        stream.read_to_end(&mut answer).unwrap();
        let answer = String::from_utf8_lossy(&answer);
        assert_eq!(answer.contains("vkQueueSubmit"), answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer[9..12].to_owned()
    };
    let (outline, here) = (format!("GET /{token}/outline"), format!("Host: 127.0.0.1:{port}\r\n"));
    for (line, headers, expected) in [
        (&*outline, &*here, "200"),
        (&outline, "Host: localhost:8000\r\n", "200"),
        (&outline, "Host: elsewhere.invalid\r\n", "403"),
        (&outline, "Host: localhost.invalid:80\r\n", "403"),
        (&outline, "", "403"),
        ("GET /outline", &here, "403"),
        ("GET //outline", &here, "403"),
        (&format!("GET /{other_token}/outline"), &here, "403"),
        (&format!("GET /{}/outline", &token[..31]), &here, "403"),
        (&format!("POST /{token}/outline"), &here, "405"),
        (&format!("GET /{token}/../trace"), &here, "404"),
        (&format!("GET /{token}/tile/0/1/99/0"), &here, "404"),
        (&format!("GET /{token}/calls/0/{}", u64::MAX), &here, "404"),
        ("nonsense", "", "400"),
    ] {
        assert_eq!(status(line, headers), expected, "{line} {headers}");
    }
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!(" 0100007F:{port:04X} 00000000:0000 0A ")), "it listens on loopback");
    rig.run(&format!("vktape view trace --port {port}")).exits(2).says("cannot listen on 127.0.0.1:");
    server.signal(libc::SIGINT);
    server.finish().says(&format!("http://127.0.0.1:{port}/{token}/\n"));
}

#[test]
fn a_trace_that_is_too_big_for_a_page_needs_frames() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    forge.call("vkQueuePresentKHR", json!({ "queue": QUEUES[0] }));
    for _ in 0..MOST_CALLS_IN_HTML {
        forge.input("vkCmdEndRenderPass", &[0; 8]);
        forge.packet(vktape_format::file::packet::Tag::OUTPUT, &[]);
    }
    forge.exit();
    rig.run("vktape view trace --html out").exits(2).says("300004 calls are too many").says("--frames");
    assert!(!rig.path("out").exists());
    rig.run("vktape view trace --html out --frames 9").exits(2).says("there is no frame 9");
    rig.run("vktape view trace --html trace --frames 1").exits(2).says("this is a trace");
    rig.run("vktape view trace --html out --frames 1").exits(0).says("wrote out");
}

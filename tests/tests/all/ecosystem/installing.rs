//! The binary alone is enough, wherever it is put, and so is each package.

use crate::faithful::replays;
use vktape_tests::{Rig, built, repository};

const ODD: &str = "mes outils à moi";

/// Runs a shell script that knows the odd folder as `$ODD`.
#[track_caller]
fn shell(rig: &Rig, script: &str) -> vktape_tests::Finished {
    rig.job("sh -ec").arg(script).env("ODD", rig.path(ODD)).run()
}

#[test]
fn the_binary_alone_captures_and_installs_a_layer_that_outlives_it() {
    for rig in Rig::both_lavapipes() {
        let home = rig.path(ODD);
        let rig = rig.env("HOME", &home).env("VKTAPE_CHECKSUMS", "1");
        std::fs::create_dir(&home).unwrap();
        std::fs::copy(built().join("vktape"), home.join("vktape")).unwrap();
        shell(&rig, r#""$ODD/vktape" capture -o trace -- programs upload"#).exits(0);
        replays(&rig, "");
        let script = r#"rm -r trace "$ODD/.cache"; "$ODD/vktape" install; rm "$ODD/vktape"
            VKTAPE_CAPTURE=1 VKTAPE_FILE=trace programs upload"#;
        shell(&rig, script).exits(0);
        replays(&rig, "");
        rig.run("vktape uninstall").exits(0);
        assert_eq!(shell(&rig, r#"find "$ODD" -type f"#).stdout, "");
        rig.run("vktape uninstall").exits(0).says("nothing to remove");
    }
}

#[test]
fn capture_needs_no_home() {
    let rig = Rig::lavapipe();
    let file = rig.write("file", "");
    for home in [file, "".into()] {
        rig.job("vktape capture --checksums -o trace -- programs upload").env("HOME", home).run().exits(0);
        replays(&rig, "");
    }
}

#[test]
fn a_cache_that_is_damaged_or_cannot_hold_code_does_no_harm() {
    let rig = Rig::lavapipe();
    let capture = "vktape capture -o trace -- programs upload";
    shell(&rig, &format!("{capture}; truncate -s 100 .cache/vktape/layers/*/*.so; {capture}")).exits(0);
    if rig.run("unshare --map-root-user --mount true").status != 0 {
        return vktape_tests::missing("a noexec mount (a mount namespace)");
    }
    let without_code_in = |folder: &str| {
        let script = format!("mount -t tmpfs -o noexec tmpfs .cache && TMPDIR=$PWD/{folder} {capture}");
        rig.job("unshare --map-root-user --mount sh -c").arg(script).run()
    };
    without_code_in(".").exits(0);
    without_code_in(".cache").exits(2).says("noexec").says("XDG_CACHE_HOME");
}

/// A new loader takes an implicit layer in place of an explicit one with the same name.
#[test]
fn the_launcher_uses_its_own_layer_whatever_is_installed() {
    for rig in Rig::both_lavapipes() {
        rig.run("vktape install").exits(0);
        rig.write(".local/share/vktape/libvktape_layer.so", "from another version");
        rig.env("VKTAPE_CAPTURE", "1").capture("", "programs upload").exits(0).says("wrote trace");
    }
}

#[test]
fn an_installed_layer_that_is_not_switched_on_is_not_loaded() {
    for rig in Rig::both_lavapipes() {
        rig.run("vktape install").exits(0);
        let is_loaded = |switch: &str| {
            let job = rig.job("programs instance-only").env("LD_DEBUG", "files").env("VKTAPE_CAPTURE", switch);
            job.run().exits(0).stderr.contains("libvktape_layer.so")
        };
        assert_eq!(["", "0", "1"].map(is_loaded), [false, false, true]);
    }
}

#[test]
fn each_package_works_where_it_is_unpacked() {
    let rig = Rig::lavapipe().env("VKTAPE_CHECKSUMS", "1");
    let mut package = rig.job(repository().join("scripts/package").to_str().unwrap());
    package.0.envs(std::env::vars_os().filter(|(name, _)| name != "TMPDIR"));
    package.arg("--binary").arg(built().join("vktape")).arg("--output").arg(rig.path("out")).run().exits(0);
    let unpackers = [r#"tar -xf out/*.tar.gz -C "$ODD/usr" --strip-components 1"#, r#"dpkg-deb -x out/*.deb "$ODD""#];
    for unpack in unpackers.iter().take(if shell(&rig, "command -v dpkg-deb").status == 0 { 2 } else { 1 }) {
        let script = format!(
            r#"rm -rf "$ODD" trace; mkdir -p "$ODD/usr"; {unpack}; export XDG_DATA_DIRS="$ODD/usr/share"
            "$ODD/usr/bin/vktape" doctor
            VKTAPE_CAPTURE=1 VKTAPE_FILE=trace programs upload
            VK_INSTANCE_LAYERS=VK_LAYER_VKTAPE_capture VKTAPE_FILE=other programs upload; rm other
            cd "$ODD/usr/share"; ls doc/vktape/LICENSE-MIT zsh/*/_vktape fish/*/vktape.fish
            zgrep -c measurement man/man1/vktape-replay.1*; grep -c zstd doc/vktape/THIRD-PARTY
            bash -c '. bash-completion/completions/vktape; COMP_WORDS=(vktape doc) COMP_CWORD=1
                _vktape vktape doc vktape; echo "completed to $COMPREPLY"'"#
        );
        shell(&rig, &script).exits(0).says("registered by").says("completed to doctor");
        replays(&rig, "");
    }
}

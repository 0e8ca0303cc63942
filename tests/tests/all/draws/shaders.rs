//! `extract` and `replay --replace-shaders`.

use super::json_file;
use vktape_tests::{Picture, Rig};

const GREEN: &str = "#version 450\nlayout(location = 0) out vec4 color;\nlayout(location = 1) out float other;\n\
                     void main() { color = vec4(0, 1, 0, 1); other = 0; }\n";

#[test]
fn an_edited_shader_takes_the_place_of_the_captured_one() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums", "programs tiles-in-secondaries").exits(0);
    rig.run("vktape extract trace -o shaders").exits(0).says("4 shaders");
    let index = json_file(&rig, "shaders/index.json");
    let shader = index.as_array().unwrap().iter().rfind(|own| own["entry_points"][0][0] == "fragment").unwrap();
    assert_eq!(shader["objects"].as_array().unwrap().len(), 2, "{shader}");
    let file = format!("shaders/{}", shader["file"].as_str().unwrap());
    let first_pixel = |flags: &str| {
        rig.replay(&format!("--replace-shaders shaders --export-png last.png {flags}")).0.exits(0);
        Picture::of_png(&rig.path("last.png")).pixels[..3].to_vec()
    };
    assert_eq!(first_pixel("--verify"), [224, 33, 200]);

    rig.write("green.frag", GREEN);
    rig.run(&format!("glslangValidator -V green.frag -o {file}")).exits(0);
    rig.run("vktape extract trace -o shaders").exits(0).says("which has been edited");
    assert_eq!(first_pixel(""), [0, 255, 0]);

    let refused = |name: &str, code: &[u8], message: &str| {
        let path = rig.write(&format!("shaders/{name}"), code);
        rig.run("vktape replay trace --replace-shaders shaders").exits(2).says(name).says(message);
        std::fs::remove_file(path).unwrap();
    };
    let code = std::fs::read(rig.path(&file)).unwrap();
    refused("green.spv", &code, "must keep the name");
    refused("1-fragment-0123456789abcdef.spv", &code, "no shader in this trace");
    refused("1-fragment-0123456789abcdef.spv", GREEN.as_bytes(), "not a whole SPIR-V binary");
    rig.run("vktape replay trace --replace-shaders nowhere").exits(2).says("cannot read nowhere");
}

#[test]
fn code_that_comes_with_a_pipeline_or_a_shader_object_is_replaced_too() {
    let Some(rig) = Rig::new_lavapipe() else { return };
    rig.write("idle.comp", "#version 450\nvoid main() {}\n");
    for program in ["fill-by-inline-code", "fill-by-shader-object"] {
        rig.capture("--checksums", &format!("programs {program}")).exits(0);
        rig.run(&format!("vktape extract trace -o {program}")).exits(0).says("1 shader");
        let file = json_file(&rig, &format!("{program}/index.json"))[0]["file"].take();
        rig.replay(&format!("--verify --replace-shaders {program}")).0.exits(0);
        rig.run(&format!("glslangValidator -V idle.comp -o {program}/{}", file.as_str().unwrap())).exits(0);
        rig.replay(&format!("--verify --replace-shaders {program}")).0.exits(1).says("could read back differs");
    }
}

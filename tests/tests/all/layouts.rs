//! The tables' sizes, offsets and constants are what the C compiler makes of the Vulkan headers.

use std::fmt::Write;
use vktape_format::api::{ENUMS, Field, Kind, STRUCTS, Shape};
use vktape_tests::{Rig, repository};

fn size_of_member(field: &Field) -> usize {
    match field.shape {
        Shape::Value | Shape::Arm(_) | Shape::AnyHandle(..) => field.ty.size(),
        Shape::Array(count) | Shape::Text(count) | Shape::Counted(count, _) => usize::from(count) * field.ty.size(),
        Shape::Chain | Shape::Pointer(_) => 8,
    }
}

fn assertions(header: &str) -> String {
    let mut source = String::from("#include \"vulkan_all.h\"\n");
    let mut claim = |fact: String| writeln!(source, "_Static_assert({fact}, \"{fact}\");").unwrap();
    for info in &STRUCTS {
        let name = info.name;
        claim(format!("sizeof({name}) == {}", info.size));
        if let Kind::Typed(s_type, constant) = info.kind {
            claim(format!("{constant} == {s_type}"));
        }
        // A bit field has no offset; the struct's size and its other members pin the word down.
        let declaration = &header[header.find(&format!(" {name} {{\n")).expect(name)..];
        let declaration = &declaration[..declaration.find('}').unwrap()];
        let is_bit_field = |field: &Field| {
            let first_part = field.name.split('_').next().unwrap();
            declaration.contains(&format!(" {}:", field.name)) || declaration.contains(&format!(" {first_part}:"))
        };
        for field in info.fields.iter().filter(|field| !is_bit_field(field)) {
            let member = field.name.trim_end_matches("AsStrings");
            claim(format!("offsetof({name}, {member}) == {}", field.offset));
            claim(format!("sizeof((({name} *)0)->{member}) == {}", size_of_member(field)));
        }
    }
    for info in &ENUMS {
        let unsigned = format!("uint{}_t", 8 * info.size);
        // The headers make 64-bit flags variables, which only the optimiser can compare.
        info.values
            .iter()
            .filter(|_| info.size == 4)
            .for_each(|(value, name)| claim(format!("({unsigned}){name} == {value}u")));
    }
    source
}

#[test]
fn every_struct_and_enum_agrees_with_the_c_compiler() {
    let rig = Rig::null();
    let python = repository().join("target/venv/bin/python");
    if !python.exists() {
        return vktape_tests::missing("the generator's Python environment");
    }
    rig.job(python.to_str().unwrap())
        .arg(repository().join("scripts/generator/headers.py"))
        .arg("vulkan_all.h")
        .run()
        .exits(0);
    let source = assertions(&std::fs::read_to_string(rig.path("vulkan_all.h")).unwrap());
    assert!(source.lines().count() > 15_000);
    rig.write("layouts.c", &source);
    rig.run("cc -fsyntax-only layouts.c").exits(0);

    rig.write(
        "layouts.c",
        source.replace("offsetof(VkBufferCreateInfo, size) == 24", "offsetof(VkBufferCreateInfo, size) == 20"),
    );
    rig.run("cc -fsyntax-only layouts.c").exits(1).says("VkBufferCreateInfo");
}

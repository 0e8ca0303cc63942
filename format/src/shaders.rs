//! The SPIR-V in a trace, and the file names by which an edited copy finds its way back.

use crate::calls::Calls;
use crate::codec::tree::Node;
use crate::recording::naming;
use crate::{Damage, Reader};
use ash::vk::ShaderCodeTypeEXT;
use foldhash::HashMap;
use serde::Serialize;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_ENTRY_POINT: u32 = 15;

/// One piece of code, however often it was given.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Code {
    pub file: String,
    pub bytes: usize,
    /// The stage and the name of each.
    pub entry_points: Vec<(&'static str, String)>,
    pub calls: Vec<u64>,
    /// What those calls made, as `VkShaderModule#12`, and the debug names of that.
    pub objects: Vec<String>,
    pub names: Vec<String>,
}

pub fn key(code: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(code)
}

/// The key of the code that a file was extracted from, which ends its stem.
pub fn key_in(stem: &str) -> Option<u64> {
    u64::from_str_radix(stem.rsplit('-').next().filter(|digits| digits.len() == 16)?, 16).ok()
}

/// `None` unless the bytes are a header and whole instructions.
pub fn words(code: &[u8]) -> Option<Vec<u32>> {
    let (words, []) = code.as_chunks() else { return None };
    let words: Vec<_> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let length = HEADER_WORDS + instructions(&words).map(<[u32]>::len).sum::<usize>();
    (length == words.len() && length > HEADER_WORDS && words[0] == MAGIC).then_some(words)
}

fn instructions(module: &[u32]) -> impl Iterator<Item = &[u32]> {
    let mut rest = module.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || rest.split_off(..(rest.first()? >> 16) as usize).filter(|own| !own.is_empty()))
}

fn stage(execution_model: u32) -> &'static str {
    const CORE: [&str; 6] =
        ["vertex", "tessellation-control", "tessellation-evaluation", "geometry", "fragment", "compute"];
    const RAYS: [&str; 6] = ["raygen", "intersection", "any-hit", "closest-hit", "miss", "callable"];
    match execution_model as usize {
        model @ 0..6 => CORE[model],
        model @ 5313..5319 => RAYS[model - 5313],
        5267 | 5364 => "task",
        5268 | 5365 => "mesh",
        _ => "shader",
    }
}

fn entry_points(code: &[u8]) -> Vec<(&'static str, String)> {
    let entry_point = |instruction: &[u32]| match instruction {
        [first, model, _, name @ ..] if first & 0xffff == OP_ENTRY_POINT => {
            let name: Vec<_> = name.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
            Some((stage(*model), String::from_utf8_lossy(&name).into_owned()))
        }
        _ => None,
    };
    instructions(&words(code).unwrap_or_default()).filter_map(entry_point).collect()
}

fn find_code(node: &Node, found: &mut Vec<Vec<u8>>) {
    let is_binary = node["codeType"] == Node::Number(ShaderCodeTypeEXT::BINARY.as_raw() as u64);
    match &node["pCode"] {
        Node::Bytes(code) if !is_binary => found.push(code.clone()),
        Node::List(words) => found.push(words.iter().flat_map(|word| (word.number() as u32).to_le_bytes()).collect()),
        _ => node.items().iter().chain(node.fields().iter().map(|own| &own.1)).for_each(|own| find_code(own, found)),
    }
}

/// Shows `each` every distinct piece of code with its file name, and lists them all.
pub fn extract<E: From<Damage>>(
    reader: &mut Reader,
    progress: &mut dyn FnMut(u64, u64),
    list: &mut Vec<Code>,
    mut each: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut calls, mut by_key) = (Calls::default(), HashMap::default());
    // The places in the list of what each unfinished call holds, and of what each object was made from.
    let (mut open, mut of_object) = (HashMap::<u64, Vec<Vec<usize>>>::default(), HashMap::default());
    reader.for_each(progress, |packet| {
        let (Some(step), Some(command)) = (calls.observe(packet)?, packet.command) else { return Ok(()) };
        if let Some((id, name)) = naming(&step) {
            let places: &[usize] = of_object.get(&id).map_or(&[], Vec::as_slice);
            places.iter().for_each(|&place| list[place].names.push(String::from_utf8_lossy(&name).into_owned()));
        }
        for (made, places) in step.call.output.mentions.iter().zip(open.remove(&step.call.id).unwrap_or_default()) {
            places.iter().for_each(|&place| list[place].objects.push(made.label(step.schema)));
            of_object.extend(made.id.map(|id| (id, places)));
        }
        let holds_code = step.canonical.starts_with("vkCreate")
            && ["Shader", "Pipelines"].iter().any(|part| step.canonical.contains(part));
        if !holds_code || step.call.has_returned || packet.torn.is_some() {
            return Ok(());
        }
        let arguments = Node::of_input(packet.schema, command, packet.payload, false).map_err(|e| packet.damage(e))?;
        for info in arguments["pCreateInfos"].items().iter().chain([&arguments["pCreateInfo"]]) {
            let (mut found, mut places) = (Vec::new(), Vec::new());
            find_code(info, &mut found);
            for code in found {
                let place = *by_key.entry(key(&code)).or_insert(list.len());
                if place == list.len() {
                    let entry_points = entry_points(&code);
                    let stage = entry_points.first().map_or("shader", |own| own.0);
                    let file = format!("{}-{stage}-{:016x}.spv", packet.id, key(&code));
                    each(&file, &code)?;
                    list.push(Code { file, bytes: code.len(), entry_points, ..Code::default() });
                }
                list[place].calls.push(packet.id);
                places.push(place);
            }
            open.entry(packet.id).or_default().push(places);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_module_is_spirv() {
        let module = [MAGIC, 0x1_0000, 0, 9, 0, 4 << 16 | OP_ENTRY_POINT, 4, 1, u32::from_le_bytes(*b"go\0\0")];
        let bytes = module.map(u32::to_le_bytes).concat();
        assert_eq!(entry_points(&bytes), [("fragment", "go".into())]);
        assert!((0..bytes.len()).all(|length| words(&bytes[..length]).is_none()));
        assert!(words(b"#version 450\nvoid main() {}\n").is_none());
    }
}

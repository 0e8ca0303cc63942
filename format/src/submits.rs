//! Reads the batches of a submit from its arguments, whichever of the submit commands it is.

use crate::codec::tree::Node;

/// A semaphore and a value, which means nothing for a binary one.
pub type Point = (u64, u64);

#[derive(Default)]
pub struct Batch {
    pub waits: Vec<Point>,
    pub command_buffers: Vec<u64>,
    pub signals: Vec<Point>,
}

/// A call that is not a submit has none.
pub fn batches(arguments: &Node) -> impl Iterator<Item = Batch> {
    [&arguments["pSubmits"], &arguments["pBindInfo"]].into_iter().flat_map(Node::items).map(|info| {
        let in_infos = info["pCommandBufferInfos"].items().iter().map(|info| &info["commandBuffer"]);
        let command_buffers = info["pCommandBuffers"].items().iter().chain(in_infos).map(Node::number).collect();
        Batch { waits: points(info, "Wait"), command_buffers, signals: points(info, "Signal") }
    })
}

fn points(info: &Node, side: &str) -> Vec<Point> {
    let values = &info.chained("VkTimelineSemaphoreSubmitInfo")[&format!("p{side}SemaphoreValues")];
    let infos = info[&format!("p{side}SemaphoreInfos")].items().iter();
    let mut points = paired(&info[&format!("p{side}Semaphores")], values);
    points.extend(infos.map(|info| (info["semaphore"].number(), info["value"].number())));
    points
}

/// A list of semaphores with a list of their values, which may be missing.
pub fn paired(semaphores: &Node, values: &Node) -> Vec<Point> {
    let values = values.items().iter().map(Node::number).chain(std::iter::repeat(0));
    semaphores.items().iter().map(Node::number).zip(values).collect()
}

//! The many ways to fill a descriptor set.

use crate::kit::*;
use ash::khr::push_descriptor;
use ash::vk::{self, DescriptorType as Kind, DescriptorUpdateTemplateEntry as Entry};

programs![
    odd_template,
    inline_uniform_block,
    push_template,
    push_descriptors,
    mutable_descriptors,
    run_on_write,
    many_sets
];

/// The inputs of `gather.comp`.
struct Gather {
    kernel: Kernel,
    set: vk::DescriptorSet,
    sources: [Buffer; 2],
    target: Buffer,
    texels: vk::BufferView,
}

impl Gather {
    const EXTRA: [u32; 4] = [11, 2222, 333_333, 44_444_444];

    unsafe fn new(gpu: &Gpu) -> Self {
        let kinds = [
            (Kind::STORAGE_BUFFER, 2),
            (Kind::STORAGE_BUFFER, 1),
            (Kind::UNIFORM_TEXEL_BUFFER, 1),
            (Kind::INLINE_UNIFORM_BLOCK, 16),
        ];
        let bindings: Vec<_> =
            (0..).zip(kinds).map(|(number, (kind, count))| Kernel::binding(number, kind, count)).collect();
        let kernel =
            Kernel::new(gpu, &spirv!("gather.comp"), &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
        let sizes = kinds.map(|(ty, descriptor_count)| vk::DescriptorPoolSize { ty, descriptor_count });
        let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default().max_inline_uniform_block_bindings(1);
        let pool = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes).push_next(&mut inline);
        Self {
            kernel,
            set: kernel.set_from(gpu, gpu.own(gpu.create_descriptor_pool(&pool, None))),
            sources: [1, 2].map(|seed| gpu.upload(&noise(seed))),
            target: gpu.local(),
            texels: gpu.upload(&noise(3)).texels(gpu),
        }
    }

    unsafe fn check(self, gpu: &Gpu) {
        gpu.run(|commands| self.kernel.dispatch(gpu, commands, self.set, 0));
        let [a, b, c] = [1, 2, 3].map(noise);
        let sum = |i: usize| {
            [a[i], b[i].wrapping_mul(3), c[i].wrapping_mul(5), Self::EXTRA[i % 4]]
                .into_iter()
                .fold(0, u32::wrapping_add)
        };
        gpu.expect(self.target, &(0..WORDS).map(sum).collect::<Vec<_>>());
    }
}

fn entry(dst_binding: u32, descriptor_type: Kind, descriptor_count: u32, offset: usize, stride: usize) -> Entry {
    Entry { dst_binding, dst_array_element: 0, descriptor_count, descriptor_type, offset, stride }
}

/// Entries are out of order with junk between, and an array steps over a page that cannot be read.
unsafe fn odd_template() {
    let gpu = Gpu::new();
    let gather = Gather::new(&gpu);
    let page = vktape_format::memory::page_size();
    let data = pages(3);
    data.write_bytes(0xa5, 3 * page);
    libc::mprotect(data.add(page).cast(), page, libc::PROT_NONE);
    let entries = [
        entry(3, Kind::INLINE_UNIFORM_BLOCK, 16, 200, 77),
        entry(1, Kind::STORAGE_BUFFER, 1, 8, 1 << 30),
        entry(0, Kind::STORAGE_BUFFER, 2, page - 24, page + 24),
        entry(2, Kind::UNIFORM_TEXEL_BUFFER, 1, 104, 0),
    ];
    data.add(200).cast::<[u32; 4]>().write(Gather::EXTRA);
    data.add(104).cast::<vk::BufferView>().write(gather.texels);
    for (offset, buffer) in [(8, gather.target), (page - 24, gather.sources[0]), (2 * page, gather.sources[1])] {
        data.add(offset).cast::<vk::DescriptorBufferInfo>().write(buffer.whole());
    }
    let info = vk::DescriptorUpdateTemplateCreateInfo::default().descriptor_update_entries(&entries);
    let template =
        gpu.own(gpu.create_descriptor_update_template(&info.descriptor_set_layout(gather.kernel.set_layout), None));
    gpu.update_descriptor_set_with_template(gather.set, template, data.cast());
    gather.check(&gpu);
}

/// The block is written in two halves.
unsafe fn inline_uniform_block() {
    let gpu = Gpu::new();
    let gather = Gather::new(&gpu);
    let write = |binding, kind| {
        vk::WriteDescriptorSet::default().dst_set(gather.set).dst_binding(binding).descriptor_type(kind)
    };
    let (sources, target, texels) = (gather.sources.map(Buffer::whole), [gather.target.whole()], [gather.texels]);
    let writes = [
        write(0, Kind::STORAGE_BUFFER).buffer_info(&sources),
        write(1, Kind::STORAGE_BUFFER).buffer_info(&target),
        write(2, Kind::UNIFORM_TEXEL_BUFFER).texel_buffer_view(&texels),
    ];
    gpu.update_descriptor_sets(&writes, &[]);
    for (offset, half) in [0, 8].into_iter().zip(bytes(&Gather::EXTRA).chunks(8)) {
        let mut block = vk::WriteDescriptorSetInlineUniformBlock::default().data(half);
        let write = write(3, Kind::INLINE_UNIFORM_BLOCK).dst_array_element(offset).descriptor_count(8);
        gpu.update_descriptor_sets(&[write.push_next(&mut block)], &[]);
    }
    gather.check(&gpu);
}

unsafe fn push_with(
    push: impl FnOnce(&Gpu, &push_descriptor::Device, vk::CommandBuffer, Kernel, [vk::DescriptorBufferInfo; 2]),
) {
    let gpu = Setup::default().extension(push_descriptor::NAME).open();
    let bindings = Kernel::mix_bindings();
    let set =
        vk::DescriptorSetLayoutCreateInfo::default().flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
    let (kernel, target) = (Kernel::new(&gpu, &spirv!("mix.comp"), &set.bindings(&bindings)), gpu.local());
    let buffers = [gpu.upload(&noise(1)).whole(), target.whole()];
    gpu.run(|commands| {
        push(&gpu, &push_descriptor::Device::new(&gpu.instance, &gpu), commands, kernel, buffers);
        kernel.dispatch(&gpu, commands, vk::DescriptorSet::null(), 5);
    });
    gpu.expect(target, &mixed(&noise(1), 5));
}

unsafe fn push_template() {
    push_with(|gpu, functions, commands, kernel, [source, target]| {
        let entries = [entry(0, Kind::STORAGE_BUFFER, 1, 48, 0), entry(1, Kind::STORAGE_BUFFER, 1, 0, 0)];
        let info = vk::DescriptorUpdateTemplateCreateInfo::default()
            .descriptor_update_entries(&entries)
            .template_type(vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR)
            .pipeline_bind_point(vk::PipelineBindPoint::COMPUTE)
            .pipeline_layout(kernel.layout);
        let template = gpu.own(gpu.create_descriptor_update_template(&info, None));
        let data = [target, vk::DescriptorBufferInfo { buffer: junk(), offset: 1, range: 2 }, source];
        functions.cmd_push_descriptor_set_with_template(commands, template, kernel.layout, 0, data.as_ptr().cast());
    });
}

/// The set of a pushed write is ignored.
unsafe fn push_descriptors() {
    push_with(|_, functions, commands, kernel, buffers| {
        let write = |binding: usize| Kernel::write(junk(), &buffers[binding..=binding]).dst_binding(binding as u32);
        functions.cmd_push_descriptor_set(
            commands,
            vk::PipelineBindPoint::COMPUTE,
            kernel.layout,
            0,
            &[write(0), write(1)],
        );
    });
}

/// Bindings that held texel buffers come to hold storage buffers.
unsafe fn mutable_descriptors() {
    let features = vk::PhysicalDeviceMutableDescriptorTypeFeaturesEXT::default().mutable_descriptor_type(true);
    let gpu = Setup::default().extension(ash::ext::mutable_descriptor_type::NAME).feature(features).open();
    let kinds = [Kind::UNIFORM_TEXEL_BUFFER, Kind::STORAGE_BUFFER];
    let lists = [vk::MutableDescriptorTypeListEXT::default().descriptor_types(&kinds); 2];
    let mut mutable = vk::MutableDescriptorTypeCreateInfoEXT::default().mutable_descriptor_type_lists(&lists);
    let bindings = [0, 1].map(|number| Kernel::binding(number, Kind::MUTABLE_EXT, 1));
    let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).push_next(&mut mutable);
    let kernel = Kernel::new(&gpu, &spirv!("mix.comp"), &set);
    let sizes = [vk::DescriptorPoolSize { ty: Kind::MUTABLE_EXT, descriptor_count: 2 }];
    let pool = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
    let set = kernel.set_from(&gpu, gpu.own(gpu.create_descriptor_pool(&pool, None)));
    let (source, target) = (gpu.upload(&noise(1)), gpu.local());
    let views = [source.texels(&gpu)];
    let first = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(kinds[0]).texel_buffer_view(&views);
    let buffers = [source.whole(), target.whole()];
    gpu.update_descriptor_sets(
        &[first, Kernel::write(set, &buffers[..1]), Kernel::write(set, &buffers[1..]).dst_binding(1)],
        &[],
    );
    gpu.run(|commands| kernel.dispatch(&gpu, commands, set, 5));
    gpu.expect(target, &mixed(&noise(1), 5));
}

/// A write, and then a copy, run on from one binding into the next.
unsafe fn run_on_write() {
    let gpu = Gpu::new();
    let (kernel, target) = (Kernel::mix(&gpu), gpu.local());
    let (written, copied) = (kernel.set_of(&gpu, gpu.upload(&noise(1)), target), kernel.set(&gpu));
    gpu.update_descriptor_sets(
        &[],
        &[vk::CopyDescriptorSet::default().src_set(written).dst_set(copied).descriptor_count(2)],
    );
    gpu.run(|commands| kernel.dispatch(&gpu, commands, copied, 5));
    gpu.expect(target, &mixed(&noise(1), 5));
}

/// Eight sets from one pool, twice, with a reset between.
unsafe fn many_sets() {
    let gpu = Gpu::new();
    let (kernel, pool, mut words) = (Kernel::mix(&gpu), gpu.descriptor_pool(8), noise(1));
    let mut source = gpu.upload(&words);
    for _ in 0..2 {
        gpu.run(|commands| {
            for salt in 0..8 {
                let (set, target) = (kernel.set_from(&gpu, pool), gpu.local());
                gpu.update_descriptor_sets(&[Kernel::write(set, &[source.whole(), target.whole()])], &[]);
                kernel.dispatch(&gpu, commands, set, salt);
                barrier(&gpu, commands);
                (source, words) = (target, mixed(&words, salt));
            }
        });
        gpu.reset_descriptor_pool(pool, Default::default()).unwrap();
    }
    gpu.expect(source, &words);
}

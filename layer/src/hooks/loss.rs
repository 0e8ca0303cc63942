//! Records what can still be learnt from a device that has been lost.

use crate::dispatch::{Device, Owner};
use crate::memory::Seen;
use crate::threads::Log;
use ash::vk;
use std::sync::atomic::Ordering;
use vktape_format::api::abi::Ptr;
use vktape_format::api::args;
use vktape_format::note::{DeviceFault, FaultAddress, Note, VendorFault};

fn fault_info(device: &Device) -> Option<DeviceFault> {
    let ask = |counts: &mut vk::DeviceFaultCountsEXT, info: *mut vk::DeviceFaultInfoEXT| {
        let call = args::vkGetDeviceFaultInfoEXT {
            device: device.gpu.handle(),
            pFaultCounts: Ptr::to(&raw mut *counts),
            pFaultInfo: Ptr::to(info),
        };
        // SAFETY: the device is lost and has the feature, and the arrays have the lengths in `counts`.
        unsafe { device.gpu.functions.call(call) }.filter(|&result| crate::call::succeeded(result))
    };
    let mut counts = vk::DeviceFaultCountsEXT::default();
    ask(&mut counts, std::ptr::null_mut())?;
    counts.vendor_binary_size = 0;
    let mut addresses = vec![vk::DeviceFaultAddressInfoEXT::default(); counts.address_info_count as usize];
    let mut vendor = vec![vk::DeviceFaultVendorInfoEXT::default(); counts.vendor_info_count as usize];
    let (p_address_infos, p_vendor_infos) = (addresses.as_mut_ptr(), vendor.as_mut_ptr());
    let mut info = vk::DeviceFaultInfoEXT { p_address_infos, p_vendor_infos, ..Default::default() };
    ask(&mut counts, &mut info)?;
    let address = |info: &vk::DeviceFaultAddressInfoEXT| FaultAddress {
        kind: info.address_type.as_raw(),
        address: info.reported_address,
        precision: info.address_precision,
    };
    let vendors = |info: &vk::DeviceFaultVendorInfoEXT| VendorFault {
        description: info.description_as_c_str().unwrap_or_default().to_string_lossy().into(),
        code: info.vendor_fault_code,
        data: info.vendor_fault_data,
    };
    Some(DeviceFault {
        description: info.description_as_c_str().unwrap_or_default().to_string_lossy().into(),
        addresses: addresses.iter().take(counts.address_info_count as usize).map(address).collect(),
        vendor: vendor.iter().take(counts.vendor_info_count as usize).map(vendors).collect(),
    })
}

/// Acts the first time that a device is reported lost.
#[cold]
pub fn report_loss(log: &mut Log, owner: &Owner) {
    let Owner::Device(device) = owner else { return };
    if !owner.is_captured() || device.is_lost.swap(true, Ordering::AcqRel) {
        return;
    }
    let handle = device.gpu.handle();
    let fault = device.has_fault_info.then(|| fault_info(device)).flatten();
    if fault.as_ref().is_some_and(|fault| !fault.addresses.is_empty()) {
        // The lock keeps the buffers from being destroyed.
        for buffer in device.resources.lock().buffers_with_unasked_addresses() {
            let info = vk::BufferDeviceAddressInfo::default().buffer(vk::Handle::from_raw(buffer));
            // SAFETY: the buffer is bound, and has the usage.
            let address = unsafe {
                device.gpu.functions.call(args::vkGetBufferDeviceAddress { device: handle, pInfo: Ptr::to(&info) })
            };
            address.into_iter().for_each(|address| log.note(&Note::BufferAddress { device: handle, buffer, address }));
        }
    }
    log.note(&Note::DeviceLost { device: handle, fault });
    if let Some(breadcrumbs) = &device.breadcrumbs {
        log.note(&breadcrumbs.lock().report());
    }
    device.session.iter().for_each(|session| session.journal.sync());
    // Engines read their own progress marks now.
    device.memory.lock().learn(Seen::Something);
}

//! PortInfo, and Mellanox's addition to it, which alone tells FDR10 from QDR.

use super::Field;
use crate::{Node, Physical, Port, PortState, Rate, Speed, Speeds, Status, UNICAST_LIDS, Width, Widths};

const LID: Field = Field::at(128, 16);
const MANAGER_LID: Field = Field::at(144, 16);
const CAPABILITIES: Field = Field::at(160, 32);
const STATE: Field = Field::at(260, 4);
const PHYSICAL: Field = Field::at(264, 4);
const LMC: Field = Field::at(277, 3);
const NEIGHBOUR_MTU: Field = Field::at(288, 4);
const MTU_CAPABILITY: Field = Field::at(332, 4);
const CLIENT_REREGISTER: Field = Field::at(408, 1);
const CAPABILITIES_2: Field = Field::at(480, 16);

/// Three fields whose bits stand for the same widths or speeds.
struct Choice<T: 'static> {
    supported: Field,
    enabled: Field,
    active: Field,
    /// From the lowest bit up.
    bits: &'static [T],
}

const WIDTH: Choice<Width> = Choice {
    supported: Field::at(240, 8),
    enabled: Field::at(232, 8),
    active: Field::at(248, 8),
    bits: &[Width::X1, Width::X4, Width::X8, Width::X12, Width::X2],
};
const SPEED: Choice<Speed> = Choice {
    supported: Field::at(256, 4),
    enabled: Field::at(284, 4),
    active: Field::at(280, 4),
    bits: &[Speed::Sdr, Speed::Ddr, Speed::Qdr],
};
const EXTENDED_SPEED: Choice<Speed> = Choice {
    supported: Field::at(500, 4),
    enabled: Field::at(507, 5),
    active: Field::at(496, 4),
    bits: &[Speed::Fdr, Speed::Edr, Speed::Hdr, Speed::Ndr],
};
const EXTENDED_SPEED_2: Choice<Speed> = Choice {
    supported: Field::at(451, 2),
    enabled: Field::at(453, 3),
    active: Field::at(449, 2),
    bits: &[Speed::Xdr],
};
const MELLANOX_SPEED: Choice<Speed> = Choice {
    supported: Field::at(56, 8),
    enabled: Field::at(88, 8),
    active: Field::at(120, 8),
    bits: &[Speed::Fdr10],
};
const MELLANOX_MAY_CHANGE_SPEED: Field = Field::at(24, 8);
/// In `EXTENDED_SPEED.enabled`, where 0 would mean "no change".
const NO_EXTENDED_SPEED: u64 = 30;

impl<T: Copy + Ord> Choice<T> {
    fn members(&self, mask: u64) -> impl Iterator<Item = T> {
        self.bits.iter().enumerate().filter(move |(bit, _)| mask >> bit & 1 == 1).map(|(_, &member)| member)
    }

    fn supported(&self, data: &[u8]) -> impl Iterator<Item = T> {
        self.members(self.supported.get(data))
    }

    fn enabled(&self, data: &[u8]) -> impl Iterator<Item = T> {
        let mask = self.enabled.get(data);
        let is_off = self.enabled.max() == 31 && mask == NO_EXTENDED_SPEED;
        self.members(if is_off { 0 } else { mask & self.supported.get(data) })
    }

    fn active(&self, data: &[u8]) -> Option<T> {
        self.members(self.active.get(data)).max()
    }

    /// The mask of all that the port supports up to `most`.
    fn up_to(&self, most: T, data: &[u8]) -> u64 {
        let wanted = self.bits.iter().enumerate().filter(|(_, member)| **member <= most);
        wanted.map(|(bit, _)| 1 << bit).sum::<u64>() & self.supported.get(data)
    }
}

/// Of an adapter's port, or of a switch's port 0, which speaks for all the switch's ports.
#[derive(Debug, Clone, Copy, Default)]
pub struct Capabilities {
    pub mask: u32,
    mask_2: u16,
}

impl Capabilities {
    pub fn read(data: &[u8]) -> Self {
        let mask = CAPABILITIES.get(data) as u32;
        let has_second = mask & 0x8000 != 0;
        Self { mask, mask_2: if has_second { CAPABILITIES_2.get(data) as u16 } else { 0 } }
    }

    fn runs_manager(self) -> bool {
        self.mask & 0x2 != 0
    }

    fn has_extended_speeds(self) -> bool {
        self.mask & 0x4000 != 0
    }

    /// The other fields are reserved on this device, and may hold anything.
    fn speed_fields(self) -> &'static [Choice<Speed>] {
        const ALL: &[Choice<Speed>] = &[SPEED, EXTENDED_SPEED, EXTENDED_SPEED_2];
        match (self.has_extended_speeds(), self.mask_2 & 0x800 != 0) {
            (false, _) => &ALL[..1],
            (true, false) => &ALL[..2],
            (true, true) => ALL,
        }
    }

    /// A device may do that where the request did not say that we know of them.
    pub fn has_left_out_speeds(self, data: &[u8]) -> bool {
        self.has_extended_speeds() && EXTENDED_SPEED.supported.get(data) == 0
    }

    /// Its top bit says that we know of the extended speeds. Older devices take that for a wrong port.
    pub fn modifier(self, port: u8) -> u32 {
        u32::from(port) | u32::from(self.has_extended_speeds()) << 31
    }
}

/// A switch's cabled ports are not addressable: their LID and capability fields mean nothing.
pub fn read(data: &[u8], capabilities: Capabilities, is_addressable: bool, port: &mut Port) {
    let unicast = |field: Field| {
        Some(field.get(data) as u16).filter(|lid| is_addressable && UNICAST_LIDS.contains(lid))
    };
    let mtu =
        |field: Field| Some(field.get(data)).filter(|code| (1..=5).contains(code)).map(|code| 128 << code);
    let speeds = capabilities.speed_fields();
    let status = Status {
        state: PortState::from_code(STATE.byte(data)),
        physical: Physical::from_code(PHYSICAL.byte(data)),
        widths_supported: WIDTH.supported(data).collect(),
        widths_enabled: WIDTH.enabled(data).collect::<Widths>(),
        speeds_supported: speeds.iter().flat_map(|field| field.supported(data)).collect(),
        speeds_enabled: speeds.iter().flat_map(|field| field.enabled(data)).collect::<Speeds>(),
        mtu: mtu(NEIGHBOUR_MTU),
        mtu_supported: mtu(MTU_CAPABILITY),
        manager_lid: unicast(MANAGER_LID),
        runs_manager: is_addressable && capabilities.runs_manager(),
    };
    let speed = speeds.iter().filter_map(|field| field.active(data)).max();
    let rate = WIDTH.active(data).zip(speed).map(|(width, speed)| Rate { width, speed });
    port.rate = rate.filter(|_| status.physical == Physical::LinkUp);
    port.lid = unicast(LID);
    port.lmc = if is_addressable { LMC.byte(data) } else { 0 };
    port.status = Some(status);
}

/// Other makers' devices may take the same attribute for something else.
pub fn has_mellanox_info(node: &Node) -> bool {
    const BULL: u32 = 0x119f;
    matches!(node.device_id, 0x1003..=0x101b | 0xa2d2 | 0xc738..=0xc73b | 0xc839 | 0xcb20 | 0xcf08 | 0xcf09 | 0xd2f0)
        || (node.vendor_id == BULL && (0x1b02..=0x1bf0).contains(&node.device_id))
}

pub fn read_mellanox(data: &[u8], port: &mut Port) {
    if let Some(status) = &mut port.status {
        status.speeds_supported = status.speeds_supported.or(MELLANOX_SPEED.supported(data).collect());
        status.speeds_enabled = status.speeds_enabled.or(MELLANOX_SPEED.enabled(data).collect());
    }
    if let Some((rate, speed)) = port.rate.as_mut().zip(MELLANOX_SPEED.active(data)) {
        rate.speed = rate.speed.max(speed);
    }
}

/// `None` where it is so already, or the port has no FDR10.
pub fn mellanox_up_to(mut data: [u8; 64], speed: Speed) -> Option<[u8; 64]> {
    let wanted = MELLANOX_SPEED.up_to(speed, &data);
    (wanted != MELLANOX_SPEED.enabled.get(&data)).then(|| {
        MELLANOX_MAY_CHANGE_SPEED.set(&mut data, 1);
        MELLANOX_SPEED.enabled.set(&mut data, wanted);
        data
    })
}

/// A PortInfo to write back. A Set carries every field, so it starts from what the port has now.
pub struct Edit(pub [u8; 64]);

impl Edit {
    /// Zero means "no change" in the fields where writing back the present value would be a command.
    pub fn of(mut data: [u8; 64], capabilities: Capabilities) -> Self {
        let speeds = capabilities.speed_fields().iter().map(|field| field.enabled);
        for field in [STATE, PHYSICAL, CLIENT_REREGISTER, WIDTH.enabled].into_iter().chain(speeds) {
            field.set(&mut data, 0);
        }
        Self(data)
    }

    pub fn physical(&mut self, state: Physical) {
        PHYSICAL.set(&mut self.0, state as u64);
    }

    pub fn width(&mut self, most: Width) {
        let mask = WIDTH.up_to(most, &self.0);
        WIDTH.enabled.set(&mut self.0, mask);
    }

    pub fn speed(&mut self, most: Speed, capabilities: Capabilities) {
        for field in capabilities.speed_fields() {
            let mask = field.up_to(most, &self.0);
            let turns_off = mask == 0 && field.bits == EXTENDED_SPEED.bits;
            field.enabled.set(&mut self.0, if turns_off { NO_EXTENDED_SPEED } else { mask });
        }
    }
}

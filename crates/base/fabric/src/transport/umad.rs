//! The kernel's umad device.
//!
//! Each datagram has the 56-byte header without a P_Key index, so index 0 applies, as it does for the standard
//! tools. ibsim's preload library takes no other from a program that does not use libibumad.

use std::{
    io,
    mem::ManuallyDrop,
    os::fd::{AsRawFd, OwnedFd},
    time::Duration,
};

use nix::{errno::Errno, fcntl::OFlag, sys::stat::Mode, unistd};

use super::{Address, Arrival, LocalPort, Mad, Transport, is_readable};
use crate::{
    Error,
    mad::{class, class_of},
};

const HEADER: usize = 56;
/// All that comes back of a request that timed out.
const MAD_HEADER: usize = 24;
const CLASSES: [u8; 3] = [class::SUBNET_DIRECTED, class::SUBNET, class::PERFORMANCE];

pub struct Umad {
    device: ManuallyDrop<OwnedFd>,
    /// The kernel's number for our agent of each of `CLASSES`.
    agents: [u32; 3],
    port: LocalPort,
}

impl Umad {
    pub fn open(port: &LocalPort) -> Result<Self, Error> {
        let flags = OFlag::O_RDWR | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let device =
            nix::fcntl::open(&port.device, flags, Mode::empty()).map_err(|errno| refusal(port, errno))?;
        let mut umad = Self { device: ManuallyDrop::new(device), agents: [0; 3], port: port.clone() };
        for (agent, class) in umad.agents.iter_mut().zip(CLASSES) {
            let queue_pair = u8::from(class == class::PERFORMANCE);
            *agent =
                kernel::register(&umad.device, queue_pair, class).map_err(|errno| refusal(port, errno))?;
        }
        Ok(umad)
    }
}

impl Drop for Umad {
    /// In a debug build, `OwnedFd` aborts over a descriptor that the kernel does not know, as the preload library's is.
    fn drop(&mut self) {
        let _ = unistd::close(self.device.as_raw_fd());
    }
}

fn refusal(port: &LocalPort, errno: Errno) -> Error {
    let device = port.device.display();
    match errno {
        Errno::EACCES | Errno::EPERM => Error::failed(
            format!("no permission to use {device}, the device of {port}"),
            "run this with sudo",
        ),
        Errno::ENOENT => Error::failed(
            format!("{device}, the device of {port}, does not exist"),
            "in a container, pass /dev/infiniband in; elsewhere, check udev's rules",
        ),
        Errno::EPROTONOSUPPORT => Error::failed(
            format!("the kernel gives {port} no queue pair for subnet management"),
            "choose another with --adapter. A virtual function has none, so run this on its host. Linux 6.11 also \
             withholds it from some cards, so try another kernel",
        ),
        _ => Error::failed(
            format!("{port} does not take management datagrams: {}", errno.desc()),
            "read what ib_umad and the adapter's driver say in `dmesg`",
        ),
    }
}

impl Transport for Umad {
    fn send(&mut self, to: Address, mad: &Mad, patience: Duration) -> io::Result<()> {
        let agent = CLASSES.iter().position(|&class| class == class_of(mad)).ok_or(Errno::EINVAL)?;
        let mut packet = [0; HEADER + size_of::<Mad>()];
        packet[0..4].copy_from_slice(&self.agents[agent].to_ne_bytes());
        packet[8..12].copy_from_slice(&(patience.as_millis() as u32).to_ne_bytes());
        packet[20..24].copy_from_slice(&to.queue_pair.to_be_bytes());
        packet[24..28].copy_from_slice(&to.queue_key.to_be_bytes());
        packet[28..30].copy_from_slice(&to.lid.to_be_bytes());
        packet[30] = to.service_level;
        packet[HEADER..].copy_from_slice(mad);
        match unistd::write(&*self.device, &packet) {
            // These concern one datagram, which then counts as lost.
            Ok(_) | Err(Errno::EINVAL | Errno::ENOMEM | Errno::EAGAIN | Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn receive(&mut self, mad: &mut Mad, wait: Duration) -> io::Result<Arrival> {
        if !is_readable(&*self.device, wait) {
            return Ok(Arrival::Nothing);
        }
        let mut packet = [0; HEADER + size_of::<Mad>()];
        let length = match unistd::read(&*self.device, &mut packet) {
            Err(Errno::EAGAIN | Errno::EINTR) => 0,
            read => read?,
        };
        mad.copy_from_slice(&packet[HEADER..]);
        Ok(match (packet[4..8] == [0; 4], length) {
            (true, length) if length == packet.len() => Arrival::Reply,
            (false, length) if length >= HEADER + MAD_HEADER => Arrival::Lost,
            _ => Arrival::Nothing,
        })
    }

    fn is_limited_member(&self) -> bool {
        self.port.is_limited_member()
    }
}

/// An ioctl has no safe form.
#[allow(unsafe_code)]
mod kernel {
    use std::os::fd::{AsRawFd, OwnedFd};

    /// `struct ib_user_mad_reg_req`.
    #[repr(C)]
    #[derive(Default)]
    pub struct Registration {
        agent: u32,
        /// Empty, so that only replies to our own requests arrive.
        methods: [u32; 4],
        queue_pair: u8,
        class: u8,
        class_version: u8,
        oui: [u8; 3],
        rmpp_version: u8,
    }

    const _: () = assert!(size_of::<Registration>() == 28);
    nix::ioctl_readwrite!(register_agent, 0x1b, 1, Registration);

    pub fn register(device: &OwnedFd, queue_pair: u8, class: u8) -> nix::Result<u32> {
        let mut registration =
            Registration { queue_pair, class, class_version: 1, ..Registration::default() };
        // SAFETY: the descriptor is open, and the kernel touches only the structure that the request's size names.
        unsafe { register_agent(device.as_raw_fd(), &raw mut registration) }?;
        Ok(registration.agent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Physical, PortState};

    #[test]
    fn each_refusal_has_its_own_cause() {
        let port = LocalPort {
            adapter: "mlx5_0".into(),
            port: 1,
            state: PortState::Active,
            physical: Physical::LinkUp,
            is_infiniband: true,
            device: "/dev/infiniband/umad0".into(),
        };
        let wanted = "no permission to use /dev/infiniband/umad0, the device of mlx5_0 port 1 (Active)\n  \
                      next: run this with sudo";
        assert_eq!(refusal(&port, Errno::EACCES).to_string(), wanted);
        assert!(refusal(&port, Errno::EPROTONOSUPPORT).to_string().contains("no queue pair for subnet"));
        assert!(!refusal(&port, Errno::ENOMEM).to_string().contains("virtual function"));
    }
}

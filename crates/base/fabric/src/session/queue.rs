use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

/// After so many requests in a row went unanswered through all their tries, a device is asked nothing more.
const STRIKES: u8 = 3;

/// Tasks by device. The lowest device that has room goes first, so a discovery proceeds breadth first.
pub struct Queue<T> {
    devices: Vec<Device<T>>,
    ready: BinaryHeap<Reverse<usize>>,
}

struct Device<T> {
    tasks: VecDeque<T>,
    in_flight: u8,
    strikes: u8,
    is_ready: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { devices: Vec::new(), ready: BinaryHeap::new() }
    }
}

impl<T> Queue<T> {
    pub fn push(&mut self, device: usize, task: T) {
        self.wake(device).tasks.push_back(task);
    }

    pub fn push_first(&mut self, device: usize, task: T) {
        self.wake(device).tasks.push_front(task);
    }

    fn wake(&mut self, number: usize) -> &mut Device<T> {
        if number >= self.devices.len() {
            let idle = || Device { tasks: VecDeque::new(), in_flight: 0, strikes: 0, is_ready: false };
            self.devices.resize_with(number + 1, idle);
        }
        let device = &mut self.devices[number];
        if !std::mem::replace(&mut device.is_ready, true) {
            self.ready.push(Reverse(number));
        }
        device
    }

    /// The task counts as in flight until `land`.
    pub(super) fn take(&mut self, per_device: u8) -> Option<(usize, T)> {
        loop {
            let &Reverse(number) = self.ready.peek()?;
            let device = &mut self.devices[number];
            if device.in_flight < per_device
                && let Some(task) = device.tasks.pop_front()
            {
                device.in_flight += 1;
                return Some((number, task));
            }
            device.is_ready = false;
            self.ready.pop();
        }
    }

    pub(super) fn land(&mut self, number: usize) {
        let device = &mut self.devices[number];
        device.in_flight -= 1;
        if !device.tasks.is_empty() {
            self.wake(number);
        } else if device.in_flight == 0 {
            device.tasks = VecDeque::new();
        }
    }

    pub(super) fn record(&mut self, number: usize, answered: bool) {
        let strikes = &mut self.devices[number].strikes;
        *strikes = if answered { 0 } else { strikes.saturating_add(1) };
    }

    pub(super) fn is_given_up(&self, number: usize) -> bool {
        self.devices[number].strikes >= STRIKES
    }
}

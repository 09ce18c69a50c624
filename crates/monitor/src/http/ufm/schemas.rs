//! The queries and the lists of these routes, as the OpenAPI document gives them.

#![allow(dead_code, reason = "queries are read leniently by `Parameters`, and lists are streamed")]

use schemars::JsonSchema;

#[derive(JsonSchema)]
pub struct Paging {
    /// From 1. With this or `rpp`, the list is the `data` of an object.
    page_number: Option<usize>,
    /// Resources on a page.
    rpp: Option<usize>,
}

#[derive(JsonSchema)]
pub struct SystemFilter {
    /// `switch`, `host` or `router`.
    r#type: Option<String>,
}

#[derive(JsonSchema)]
pub struct PortFilter {
    /// Systems' GUIDs or names, with commas.
    system: Option<String>,
    /// `Switch`, `Computer` or `Router`.
    sys_type: Option<String>,
    /// Only the active ones.
    active: Option<bool>,
    /// Also the disabled ones. The default is the opposite of `active`.
    show_disabled: Option<bool>,
}

#[derive(JsonSchema)]
pub struct LinkFilter {
    /// Systems' GUIDs or names, with commas.
    system: Option<String>,
    /// Adds the counters of both ends.
    monitoring_counters_info: Option<bool>,
    /// Changes nothing, since cables' own data is not read.
    cable_info: Option<bool>,
}

#[derive(JsonSchema)]
pub struct EventFilter {
    /// Only so many of the newest. The default and the most is 10,000.
    limit: Option<usize>,
    /// As in an event.
    object_name: Option<String>,
    /// An event's `type` or `event_type`.
    r#type: Option<String>,
    /// As in an event.
    category: Option<String>,
    /// As in an event.
    severity: Option<String>,
    /// `Devices`, `Switches` or `Servers`.
    group: Option<String>,
}

#[derive(JsonSchema)]
pub struct AlarmFilter {
    /// A system's GUID.
    device_id: Option<String>,
}

/// A bare array, or one page of it.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "{T}List")]
pub enum List<T> {
    All(Vec<T>),
    Page {
        total_resources: usize,
        filtered_resources: usize,
        num_of_pages: usize,
        first_index: usize,
        last_index: usize,
        data: Vec<T>,
    },
}

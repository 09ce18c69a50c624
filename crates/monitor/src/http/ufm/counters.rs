//! `/monitoring`: the counters of the last sweep. No request starts one.

use std::collections::BTreeMap;

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest, Request, State},
};
use fabric::counters::Counter::{self, *};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{
    fabrics::{Device, Fabrics, Port},
    names, ports,
    query::Parameters,
    schemas::{List, PortFilter},
};
use crate::{
    Service,
    http::{
        openapi::describe_input,
        reply::{LazyJson, Refusal},
    },
    now,
    status::Rates,
};

/// By UFM's names, such as `Infiniband_SymbolErrors`. What is not known is `null`.
pub type Statistics = BTreeMap<&'static str, Option<Number>>;

#[derive(Clone, Copy)]
enum Attribute {
    Count(Counter),
    PerSecond(fn(Rates) -> Option<f32>),
}

use Attribute::{Count, PerSecond};

/// Despite their names, UFM's guide defines `MBOut` and `MBIn` as words of this many bytes.
const WORD_BYTES: u8 = 4;

const ATTRIBUTES: [(&str, Attribute); 21] = [
    ("Infiniband_MBOut", Count(XmitBytes)),
    ("Infiniband_MBIn", Count(RcvBytes)),
    ("Infiniband_PckOut", Count(XmitPackets)),
    ("Infiniband_PckIn", Count(RcvPackets)),
    ("Infiniband_MBOutRate", PerSecond(|rates| Some(rates.xmit_bytes? / f32::from(WORD_BYTES)))),
    ("Infiniband_MBInRate", PerSecond(|rates| Some(rates.rcv_bytes? / f32::from(WORD_BYTES)))),
    ("Infiniband_PckOutRate", PerSecond(|rates| rates.xmit_packets)),
    ("Infiniband_PckInRate", PerSecond(|rates| rates.rcv_packets)),
    ("Infiniband_SymbolErrors", Count(SymbolError)),
    ("Infiniband_LinkRecovers", Count(LinkErrorRecovery)),
    ("Infiniband_LinkDowned", Count(LinkDowned)),
    ("Infiniband_RcvErrors", Count(RcvErrors)),
    ("Infiniband_RcvRemotePhysErrors", Count(RcvRemotePhysicalErrors)),
    ("Infiniband_RcvSwRelayErrors", Count(RcvSwitchRelayErrors)),
    ("Infiniband_XmtDiscards", Count(XmitDiscards)),
    ("Infiniband_XmitWait", Count(XmitWait)),
    ("Infiniband_XmtConstraintErrors", Count(XmitConstraintErrors)),
    ("Infiniband_RcvConstraintErrors", Count(RcvConstraintErrors)),
    ("Infiniband_LinkIntegrityErrors", Count(LocalLinkIntegrityErrors)),
    ("Infiniband_ExcBufOverrunErrors", Count(ExcessiveBufferOverrunErrors)),
    ("Infiniband_VL15Dropped", Count(Vl15Dropped)),
];

impl Attribute {
    /// Their sum, which is unknown if any part is.
    fn of(self, ports: &[Port]) -> Option<Number> {
        ports.first()?;
        match self {
            Count(counter) => {
                let count = |port: &Port| port.device.subnet.reading(port.end)?.counters.get(counter);
                let unit = if matches!(counter, XmitBytes | RcvBytes) { WORD_BYTES } else { 1 };
                let sum = ports.iter().map(count).sum::<Option<u128>>()? / u128::from(unit);
                Number::from_u128(sum).or_else(|| Number::from_f64(sum as f64))
            }
            PerSecond(pick) => {
                let rate = |port: &Port| pick(port.device.subnet.rates(port.end)).map(f64::from);
                Number::from_f64(ports.iter().map(rate).sum::<Option<f64>>()?)
            }
        }
    }
}

pub fn of_port(port: &Port) -> Statistics {
    statistics(&ATTRIBUTES, std::slice::from_ref(port))
}

fn statistics(attributes: &[(&'static str, Attribute)], ports: &[Port]) -> Statistics {
    attributes.iter().map(|&(name, attribute)| (name, attribute.of(ports))).collect()
}

/// Of a port, or of all ports of a device.
#[derive(Serialize, JsonSchema)]
pub struct UfmCounters {
    /// `GUID_NUMBER`, or a device's GUID.
    name: String,
    dname: String,
    system_name: String,
    /// `null` if it did not answer.
    last_updated: Option<String>,
    statistics: Statistics,
}

impl UfmCounters {
    fn new(
        name: String,
        dname: String,
        device: &Device,
        ports: &[Port],
        wanted: &[(&'static str, Attribute)],
    ) -> Self {
        let readings = ports.iter().filter_map(|port| device.subnet.reading(port.end));
        let times = readings.filter(|reading| reading.failure.is_none()).map(|reading| reading.time);
        let last_updated = times.reduce(f64::min).map(names::timestamp);
        let system_name = names::system(device.node());
        Self { name, dname, system_name, last_updated, statistics: statistics(wanted, ports) }
    }

    fn of_port(port: Port, wanted: &[(&'static str, Attribute)]) -> Self {
        let dname = names::port_description(port.device.node(), port.end.port);
        Self::new(names::port(port.end), dname, &port.device, std::slice::from_ref(&port), wanted)
    }

    fn of_device(device: Device, wanted: &[(&'static str, Attribute)]) -> Self {
        let ports: Vec<_> = device.clone().ports().collect();
        Self::new(names::guid(device.node().guid), names::system(device.node()), &device, &ports, wanted)
    }
}

/// `scope_object`, `functions` and `interval` may be given too. They change nothing: values are raw.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UfmSnapshotRequest {
    /// The default is `Port`.
    monitor_object: UfmClass,
    /// `Grid.default` for all, which is the default, or names of systems or ports, alone or after `Grid.default.`.
    objects: Vec<String>,
    /// The default is all. One that is not known here is left out.
    #[serde(alias = "counters")]
    attributes: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
enum UfmClass {
    #[default]
    Port,
    Device,
}

/// The objects that a request names.
#[derive(Default)]
struct Scope {
    systems: Vec<String>,
    ports: Vec<fabric::End>,
}

impl Scope {
    /// `None` for all.
    fn of(objects: &[String]) -> Option<Self> {
        let mut scope = Self::default();
        for object in objects {
            let name = object.strip_prefix("Grid.default").unwrap_or(object).trim_start_matches('.');
            match names::parse_port(name.rsplit('.').next()?) {
                Some(end) => scope.ports.push(end),
                None if name.is_empty() || name == "Grid" => return None,
                None => scope.systems.push(name.to_owned()),
            }
        }
        (!objects.is_empty()).then_some(scope)
    }

    fn has_device(&self, device: &Device) -> bool {
        self.systems.iter().any(|name| names::is_system(device.node(), name))
    }
}

/// By time, class and name.
type Snapshot = BTreeMap<String, BTreeMap<String, BTreeMap<String, UfmCounters>>>;

/// Unlike `Json`, it takes a body of any content type.
impl FromRequest<Service> for UfmSnapshotRequest {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Refusal> {
        let body = Bytes::from_request(request, service)
            .await
            .map_err(|error| Refusal(error.status(), error.body_text()))?;
        serde_json::from_slice(&body)
            .map_err(|error| Refusal::bad_request(format!("the body is no snapshot request: {error}")))
    }
}

impl OperationInput for UfmSnapshotRequest {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_input::<Json<Self>>(context, operation);
    }
}

pub async fn snapshot(
    State(service): State<Service>,
    request: UfmSnapshotRequest,
) -> Result<LazyJson<Snapshot>, Refusal> {
    Ok(answer(&Fabrics::of(&service)?, request))
}

pub async fn default_session(State(service): State<Service>) -> Result<LazyJson<Snapshot>, Refusal> {
    Ok(answer(&Fabrics::of(&service)?, UfmSnapshotRequest::default()))
}

fn answer(fabrics: &Fabrics, request: UfmSnapshotRequest) -> LazyJson<Snapshot> {
    let is_wanted =
        |name: &str| request.attributes.is_empty() || request.attributes.iter().any(|own| own == name);
    let wanted: Vec<_> = ATTRIBUTES.into_iter().filter(|(name, _)| is_wanted(name)).collect();
    let scope = Scope::of(&request.objects);
    let by_name = |counters: UfmCounters| (counters.name.clone(), counters);
    let member = match request.monitor_object {
        UfmClass::Port => {
            let ports = fabrics.devices().flat_map(move |device| {
                let named =
                    scope.as_ref().filter(|scope| !scope.has_device(&device)).map(|scope| &scope.ports);
                device
                    .ports()
                    .filter(|port| named.is_none_or(|ends| ends.contains(&port.end)))
                    .collect::<Vec<_>>()
            });
            ("Port", LazyJson::map(ports.map(move |port| by_name(UfmCounters::of_port(port, &wanted)))))
        }
        UfmClass::Device => {
            let devices = fabrics
                .devices()
                .filter(move |each| scope.as_ref().is_none_or(|scope| scope.has_device(each)));
            ("Device", LazyJson::map(devices.map(move |each| by_name(UfmCounters::of_device(each, &wanted)))))
        }
    };
    let swept = fabrics.subnets().map(|subnet| subnet.swept).reduce(f64::max).unwrap_or_else(now);
    LazyJson::object([(names::timestamp(swept).as_str(), LazyJson::object([member]))])
}

pub async fn list(
    State(service): State<Service>,
    parameters: Parameters<PortFilter>,
) -> Result<LazyJson<List<UfmCounters>>, Refusal> {
    let write = |port| UfmCounters::of_port(port, &ATTRIBUTES);
    parameters.answer(Fabrics::of(&service)?.ports(), ports::filter(&parameters)?, write)
}

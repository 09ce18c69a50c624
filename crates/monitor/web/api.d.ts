// What the page reads of src/api, where the fields are explained. A bare number that may be only a lower bound is left
// out here, so that a view cannot take it for exact. core/seen.js reads `Seen` and `Count`.

declare namespace Api {
  type Health = "error" | "warning" | "unknown" | "ok";
  type Severity = "error" | "warning" | "info";
  type LinkState = "active" | "inactive" | "down" | "unknown";
  type Part = "fabric" | "slurm" | "health" | "gpus" | "job_report" | "alerts" | "events";
  type Update = Record<Part, number>;

  type Seen = { when: "now" | "earlier"; at: number } | { when: "never" };
  type Count = { exactly: number } | { at_least: number };

  interface Dated {
    seen: Seen;
  }

  interface Source {
    name: string;
    state: "starting" | "ok" | "failing" | "stale";
    error: string | null;
    interval_seconds: number | null;
    last_success: number | null;
    duration_seconds: number | null;
  }

  interface Overview {
    name: string | null;
    version: string;
    time: number;
    health: Health;
    alerts: Alert[];
    alerts_firing: number;
    alerts_silenced: number;
    jobs_ended: string[];
    findings: number;
    sources: Source[];
    subnets: Subnet[];
    slurm: SlurmSummary | null;
    gpus: GpuSummary | null;
  }

  interface GpuSummary extends Dated {
    gpus: number | null;
    utilization: number | null;
    nodes_unreachable: number;
  }

  interface Subnet extends Dated {
    name: string;
    live: boolean;
    blind: boolean;
    switches: number;
    hosts: number;
    links: number;
    links_down: number;
    links_sick: number;
    links_unseen: number;
    bytes_per_second: number | null;
    managers: (PortRef & { state: string })[] | null;
  }

  interface SlurmSummary extends Dated {
    nodes: number;
    nodes_unavailable: number;
    cpus: number | null;
    cpus_allocated: number | null;
    jobs_running: number;
    jobs_pending: number;
  }

  interface Trend extends Dated {
    name: string;
    points: [number, number][];
    after_gaps: number[];
  }

  interface PortRef {
    guid: string;
    port: number;
    name: string;
  }

  interface Address extends PortRef {
    port_guid: string | null;
    lid: number | null;
  }

  interface JobRef {
    id: string;
    name: string;
    user: string;
  }

  interface Alert {
    id: number;
    key: string;
    kind: string;
    severity: Severity;
    source: string;
    subnet: string | null;
    rule: string | null;
    subject: string;
    summary: string;
    details: string[];
    fix: string;
    nodes: string[];
    ports: PortRef[];
    jobs: JobRef[];
    started: number;
    resolved: number | null;
    silenced_by: number | null;
    acceptable: boolean;
  }

  interface Access {
    signed_in: boolean;
    is_partial: boolean;
    link_file: string | null;
  }

  interface Matcher {
    key?: string | null;
    kind?: string | null;
    rule?: string | null;
    device?: string | null;
  }

  interface Silence extends Matcher {
    id: number;
    comment: string;
    until: number;
    covers: string;
    except: string[];
    alerts: number[];
  }

  interface Event {
    id: number;
    time: number;
    kind: string;
    severity: Severity;
    subnet: string | null;
    subject: string;
    message: string;
    port: PortRef | null;
  }

  interface FabricMap {
    subnet: string;
    source: Source;
    devices: Device[];
    links: MapLink[];
  }

  interface Device extends Dated {
    guid: string;
    name: string;
    kind: "switch" | "host" | "router";
    tier: number;
    host: string | null;
    lid: number | null;
    presence: "present" | "silent" | "gone" | "unseen";
    health: Health;
  }

  interface Condition {
    state: LinkState;
    health: Health;
    load: number | null;
    error_count: Count;
    job_count: Count;
  }

  interface MapLink extends Condition {
    a: number;
    a_port: number;
    b: number;
    b_port: number;
  }

  interface Link extends Condition, Dated {
    subnet: string;
    a: Address;
    b: Address;
    width: string | null;
    speed: string | null;
    trouble: string | null;
    jobs: JobRef[] | null;
  }

  interface Port extends Dated {
    port: number;
    state: string | null;
    counters: Record<string, number | null>;
    saturated: string[];
    error: string | null;
    xmit_bytes_per_second: number | null;
    rcv_bytes_per_second: number | null;
    link: Link | null;
  }

  interface DeviceDetail {
    subnet: string;
    device: Device;
    ports: Port[];
    alerts: Alert[];
  }

  interface PortDetail {
    subnet: string;
    device: Device;
    port: Port;
    alerts: Alert[];
    note: string;
  }

  interface Point {
    time: number;
    seconds: number;
    rise: Record<string, number | undefined>;
    at_least: string[];
    after_gap: boolean;
  }

  interface History extends Dated {
    points: Point[];
  }

  interface Node extends Dated {
    name: string;
    health: Health;
    slurm: SlurmNode | null;
    unreachable: string | null;
    alerts: Pick<Alert, "kind" | "subnet" | "summary">[];
    jobs: string[];
    gpus: Gpu[];
    ports: NodePort[];
  }

  interface NodePort extends Address {
    subnet: string;
  }

  interface SlurmNode {
    state: string;
    flags: string[];
    reason: string | null;
    reason_user: string | null;
    reason_time: number | null;
    partitions: string[];
    cpus: number | null;
    cpus_allocated: number | null;
    memory_bytes: number | null;
    memory_allocated_bytes: number | null;
    gpus: number | null;
    gpus_allocated: number | null;
  }

  interface Gpu extends Dated {
    node: string;
    index: number;
    model: string | null;
    utilization: number | null;
    memory_used_bytes: number | null;
    memory_total_bytes: number | null;
    temperature_celsius: number | null;
    power_watts: number | null;
    uncorrected_ecc_errors: number | null;
    last_xid: number | null;
  }

  interface Job extends JobRef, Dated {
    account: string | null;
    partition: string;
    state: string;
    reason: string | null;
    nodes: string[];
    cpus: number | null;
    gpus: number | null;
    submitted: number | null;
    started: number | null;
    time_limit_seconds: number | null;
    crossing: { links: Count; sick: Count; errors: Count } | null;
  }

  interface Found {
    q: string;
    devices: FoundDevice[];
    jobs: FoundJob[];
    jobs_total: number;
  }

  interface FoundDevice {
    subnet: string;
    guid: string;
    name: string;
    port: number | null;
    lid: number | null;
    health: Health;
    exact: boolean;
  }

  interface FoundJob {
    job: Job;
    exact: boolean;
  }

  interface JobDetail {
    job: Job;
    alerts: Alert[];
    note: string;
    links: Link[];
  }

  interface Finding extends Dated {
    source: string;
    rule: string;
    severity: Severity;
    nodes: string[];
    ports: PortRef[];
    message: string;
    evidence: string;
    fix: string;
    symptoms: string[];
  }

  interface Findings {
    sources: Source[];
    findings: Finding[];
    skipped: { source: string; rule: string; reason: string }[];
  }
}

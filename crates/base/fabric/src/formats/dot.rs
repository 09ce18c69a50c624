use super::is_sick;
use crate::Topology;

/// For Graphviz, with an edge for each cable.
pub fn dot(topology: &Topology) -> String {
    let mut text = "graph fabric {\n  node [fontname=\"sans-serif\"];\n".to_owned();
    for node in topology.nodes() {
        // In a label, Graphviz also expands backslash sequences and HTML's entities.
        let label = node.name().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let shape = if node.is_switch() { "box" } else { "ellipse" };
        text += &format!("  \"{}\" [label=\"{label}\", shape={shape}];\n", node.guid);
    }
    for cable in topology.cables() {
        let [a, b] = cable.ends;
        let rate = cable.rate().map(|rate| rate.to_string()).unwrap_or_default();
        let colour = if is_sick(&cable) { ", color=red" } else { "" };
        text += &format!(
            "  \"{}\" -- \"{}\" [taillabel=\"{}\", headlabel=\"{}\", label=\"{rate}\"{colour}];\n",
            a.guid, b.guid, a.port, b.port
        );
    }
    text + "}\n"
}

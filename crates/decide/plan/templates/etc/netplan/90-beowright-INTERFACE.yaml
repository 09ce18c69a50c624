network:
  version: 2
  ethernets:
    {#- netplan merges entries of one id, and networkd takes the first by name. So ours has an id that sorts first. #}
    00-beowright-{{ link.name }}:
      renderer: networkd
      match: {name: "{{ link.name }}"}
      addresses: [{{ link.address }}]
      optional: {{ port.is_optional }}
{%- if let Some(mtu) = link.mtu %}
      mtu: {{ mtu }}
{%- endif %}
{%- if let Some(servers) = port.servers(", ") %}
      nameservers: {addresses: [{{ servers }}]
      {%- if let Some(domains) = port.domains("\", \"") %},
        search: ["{{ domains }}"]
      {%- endif %}}
{%- endif %}
{%- if let Some(gateway) = link.gateway %}
      routes: [{to: 0.0.0.0/0, via: {{ gateway }}, metric: {{ METRIC }}}]
{%- endif %}

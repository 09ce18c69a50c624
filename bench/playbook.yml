# What `beowright apply` manages on the benchmark's lab nodes.
# Lab nodes may not set the clock, so neither side manages chrony.
- name: Build a Slurm and Open MPI cluster
  hosts: all
  become: true
  gather_facts: false
  vars:
    files: "{{ work }}/rendered/{{ inventory_hostname }}"
    is_controller: "{{ 'controller' in group_names }}"
    packages:
      - dbus
      - g++
      - gcc
      - gfortran
      - libc6-dev
      - liblapack-dev
      - liblapacke-dev
      - libopenblas-dev
      - libopenmpi-dev
      - libpmix-dev
      - make
      - munge
      - openmpi-bin
      - openssh-client
      - python3
      - python3-apt
      - slurm-client
      - slurmd
    accounts:
      - { name: slurm, id: 64030, system: true, home: /nonexistent, shell: /usr/sbin/nologin }
      - { name: munge, id: 801, system: true, home: /nonexistent, shell: /usr/sbin/nologin }
      - { name: alice, id: 2001, system: false, home: /home/alice, shell: /bin/bash }

  tasks:
    - name: Set the host name
      hostname:
        name: "{{ inventory_hostname }}"
        use: systemd

    - name: Keep the host name off the loopback address
      lineinfile:
        path: /etc/hosts
        regexp: '^127\.0\.1\.1\s'
        state: absent

    - name: Create the groups
      group:
        name: "{{ item.name }}"
        gid: "{{ item.id }}"
      loop: "{{ accounts }}"

    - name: Create the users
      user:
        name: "{{ item.name }}"
        uid: "{{ item.id }}"
        group: "{{ item.name }}"
        system: "{{ item.system }}"
        home: "{{ item.home }}"
        create_home: "{{ not item.system }}"
        shell: "{{ item.shell }}"
      loop: "{{ accounts }}"

    - name: Install the packages
      apt:
        name: "{{ packages + (['slurmctld'] if is_controller else []) }}"
        install_recommends: false

    - name: Turn sleep off
      file:
        path: /etc/systemd/system/{{ item }}
        src: /dev/null
        state: link
        follow: false
      loop: [sleep.target, suspend.target, hibernate.target, hybrid-sleep.target, suspend-then-hibernate.target]

    - name: Write our part of shared files
      blockinfile:
        path: "{{ item }}"
        block: "{{ lookup('file', files + item).splitlines()[1:-1] | join('\n') }}"
        marker: "# {mark}"
        marker_begin: "BEGIN Beowright: `apply` rewrites these lines"
        marker_end: END Beowright
        create: true
      loop:
        - /etc/hosts
        - /etc/ssh/ssh_known_hosts
        - /etc/ssh/shosts.equiv
        - /etc/openmpi/openmpi-mca-params.conf

    - name: Create the daemons' folders
      file:
        path: "{{ item.path }}"
        state: directory
        owner: "{{ item.owner }}"
        group: "{{ item.owner }}"
        mode: "{{ item.mode }}"
      loop:
        - { path: /etc/munge, owner: munge, mode: "0700" }
        - { path: /var/log/slurm, owner: slurm, mode: "0755" }
        - { path: /var/lib/slurm/slurmd, owner: slurm, mode: "0755" }

    - name: Create the controller's state folder
      file:
        path: /var/lib/slurm/slurmctld
        state: directory
        owner: slurm
        group: slurm
        mode: "0755"
      when: is_controller

    - name: Write the files that no daemon holds
      copy:
        src: "{{ files }}{{ item.path }}"
        dest: "{{ item.path }}"
        owner: root
        group: root
        mode: "{{ item.mode }}"
      loop:
        - { path: /etc/hostname, mode: "0644" }
        - { path: /etc/beowright/machinefile, mode: "0644" }
        - { path: /etc/beowright/health-check, mode: "0755" }
        - { path: /etc/beowright/health.json, mode: "0600" }
        - { path: /etc/beowright/task-prolog, mode: "0755" }
        - { path: /etc/security/limits.d/90-beowright.conf, mode: "0644" }
        - { path: /etc/ssh/ssh_config.d/90-beowright.conf, mode: "0644" }

    - name: Write the controller's own files
      copy:
        src: "{{ files }}{{ item }}"
        dest: "{{ item }}"
        owner: root
        group: root
        mode: "0644"
      loop:
        - /etc/beowright/guide.md
        - /etc/beowright/jobs/main.sbatch
        - /etc/motd.d/beowright
        - /etc/systemd/system/slurmctld.service.d/beowright.conf
      when: is_controller

    - name: Configure sshd
      copy:
        src: "{{ files }}/etc/ssh/sshd_config.d/90-beowright.conf"
        dest: /etc/ssh/sshd_config.d/90-beowright.conf
        owner: root
        group: root
        mode: "0644"
      notify: Reload sshd

    - name: Install the munge key
      copy:
        src: "{{ work }}/munge.key"
        dest: /etc/munge/munge.key
        owner: munge
        group: munge
        mode: "0400"
      diff: false
      notify: [Restart munge, Restart slurmctld, Restart slurmd]

    - name: Configure Slurm
      copy:
        src: "{{ files }}{{ item }}"
        dest: "{{ item }}"
        owner: root
        group: root
        mode: "0644"
      loop: [/etc/slurm/slurm.conf, /etc/slurm/cgroup.conf, /etc/systemd/system/slurmd.service.d/beowright.conf]
      notify: [Restart slurmctld, Restart slurmd]

    - name: Start the controller
      systemd: { name: slurmctld, state: started, enabled: true }
      when: is_controller

    - name: Start the other daemons
      systemd: { name: "{{ item }}", state: started, enabled: true }
      loop: [munge, slurmd]

    - name: Check that the share is there
      stat:
        path: /srv/shared
      register: share
      failed_when: not share.stat.isdir | default(false)

    - name: Check that every node answers Slurm
      command: sinfo --dead --noheader --format=%N
      register: silent
      changed_when: false
      failed_when: silent.rc != 0 or silent.stdout | trim != ""
      when: is_controller

  handlers:
    - name: Reload sshd
      systemd: { name: ssh, state: reloaded }

    - name: Restart munge
      systemd: { name: munge, state: restarted }

    - name: Restart slurmctld
      systemd: { name: slurmctld, state: restarted }
      when: is_controller

    - name: Restart slurmd
      systemd: { name: slurmd, state: restarted, daemon_reload: true }

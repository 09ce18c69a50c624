local END_DATES = {
{%- for (user, date) in end_dates %}
    ["{{ user }}"] = { day = "{{ date }}", seconds = {{ date.seconds() }} },
{%- endfor %}
}
local HAS_BUDGET = {
{%- for account in budgets %}
    ["{{ account }}"] = true,
{%- endfor %}
}
local HAS_NO_TIME_LIMIT = {
{%- for partition in untimed %}
    ["{{ partition }}"] = true,
{%- endfor %}
}
local PER_USER = {
{%- for (partition, figures) in limited %}
    ["{{ partition }}"] = { {{ figures }} },
{%- endfor %}
}
local HAS_MAIL = {{ has_mail }}

local function given(number, unset)
    return number ~= unset and number or nil
end

local function partitions_of(job, all)
    local names = {}
    for name in (job.partition or ""):gmatch("[^,]+") do
        names[#names + 1] = name
    end
    for name, partition in pairs(all) do
        if (job.partition or "") == "" and partition.flag_default == 1 then
            names[1] = name
        end
    end
    return names
end

local function gpus_in(resources)
    local count = 0
    for item in (resources or ""):gmatch("[^,]+") do
        if (item .. ":"):match("^gres[:/]gpu[:=]") then
            count = count + (tonumber(item:match("[:=](%d+)$") or "") or 1)
        end
    end
    return count
end

-- Slurm holds only what a job asks for against the limits. With what it gets on top, it could wait for ever.
local function excess(job, limits)
    local nodes = given(job.min_nodes, slurm.NO_VAL) or 1
    local tasks = given(job.num_tasks, slurm.NO_VAL) or 1
    local gpus = math.max(gpus_in(job.tres_per_job), gpus_in(job.tres_per_node) * nodes, gpus_in(job.tres_per_task) * tasks)
    local cpus, memory, why = 0, 0, "with the CPUs that come with each GPU"
    if not given(job.cpus_per_task, slurm.NO_VAL16) and not job.cpus_per_tres then
        cpus = gpus * (limits.cpus_per_gpu or 0)
    end
    if not (job.min_mem_per_node or job.min_mem_per_cpu or job.mem_per_tres) then
        memory = cpus * (limits.memory_per_cpu or 0)
    end
    if limits.whole or job.shared == 0 then
        cpus, gpus, why = nodes * (limits.node_cpus or 0), nodes * (limits.node_gpus or 0), "with whole nodes"
    end
    for _, held in ipairs({ { "CPUs", cpus, limits.cpus }, { "GPUs", gpus, limits.gpus }, { "MiB", memory, limits.memory } }) do
        local unit, count, most = held[1], held[2], held[3]
        if most and count > most and (unit ~= "GPUs" or why == "with whole nodes") then
            return string.format("%s, the job would hold %.0f %s, and one user may hold %.0f", why, count, unit, most)
        end
    end
end

local function never_fits(job, partitions)
    local why
    for _, name in ipairs(partitions) do
        why = PER_USER[name] and excess(job, PER_USER[name])
        if not why then
            return nil
        end
        why = "in the partition " .. name .. ", " .. why
    end
    return why
end

local function exists(path)
    local file = io.open(path)
    return file and file:close()
end

function slurm_job_submit(job, all_partitions, submitter)
    local end_date = next(END_DATES) and END_DATES[job.user_name or ""]
    if end_date and os.time() >= end_date.seconds then
        slurm.log_user("the user %s expired on %s", job.user_name, end_date.day)
        return slurm.ESLURM_ACCESS_DENIED
    end

    local partitions = partitions_of(job, all_partitions)
    -- A QOS of the site's may lift a partition's limits.
    local why = not job.qos and never_fits(job, partitions)
    if why then
        slurm.log_user("%s", why)
        return slurm.ESLURM_ACCOUNTING_POLICY
    end

    if job.time_limit == slurm.NO_VAL and HAS_NO_TIME_LIMIT[partitions[1] or ""] then
        local account = (job.account or job.default_account or ""):lower()
        if HAS_BUDGET[account] then
            job.time_limit = {{ BUDGETED_MINUTES }}
            slurm.log_user("the account %s has a budget, so a job without --time gets {{ BUDGETED_MINUTES }} minutes", account)
        end
    end

    local wants_mail = (given(job.mail_type, slurm.NO_VAL16) or 0) ~= 0
    if wants_mail and not (HAS_MAIL or exists("/bin/mail") or exists("/usr/bin/mail")) then
        slurm.log_user("this cluster sends no mail, so --mail-type has no effect")
    end
    return slurm.SUCCESS
end

function slurm_job_modify(request, job, all_partitions, submitter)
    return slurm.SUCCESS
end

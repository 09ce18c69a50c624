local END_DATES = {
{%- for (user, date) in end_dates %}
    ["{{ user }}"] = { day = "{{ date }}", seconds = {{ date.seconds() }} },
{%- endfor %}
}
-- In minutes.
local BUDGETS = {
{%- for (account, minutes) in budgets %}
    ["{{ account }}"] = { {{ minutes }}},
{%- endfor %}
}
-- What one user may hold, and what a job gets without asking.
local PARTITIONS = {
{%- for (partition, figures) in partitions %}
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

-- The least that a job holds without having asked for it, and why.
local function unasked(job, partition)
    local nodes = given(job.min_nodes, slurm.NO_VAL) or 1
    if partition.whole or job.shared == 0 then
        local cpus, gpus = partition.node_cpus or 0, partition.node_gpus or 0
        return { cpus = nodes * cpus, gpus = nodes * gpus, memory = 0 }, "with whole nodes"
    end
    local held = { cpus = 0, gpus = 0, memory = 0 }
    if not (given(job.cpus_per_task, slurm.NO_VAL16) or job.cpus_per_tres) then
        local of_tasks = gpus_in(job.tres_per_task) * (given(job.num_tasks, slurm.NO_VAL) or 1)
        local gpus = math.max(gpus_in(job.tres_per_job), gpus_in(job.tres_per_node) * nodes, of_tasks)
        held.cpus = gpus * (partition.cpus_per_gpu or 0)
    end
    if not (job.min_mem_per_node or job.min_mem_per_cpu or job.mem_per_tres) then
        held.memory = held.cpus * (partition.memory_per_cpu or 0)
    end
    return held, "with the CPUs that come with each GPU"
end

-- At submission, Slurm holds only what a job asks for against the limits. With the rest, it could wait for ever.
local function excess(job, partition, budget)
    local held, why = unasked(job, partition)
    local minutes = given(job.time_min, slurm.NO_VAL) or given(job.time_limit, slurm.NO_VAL) or partition.minutes or 0
    for _, resource in ipairs({ { "cpus", "CPUs" }, { "gpus", "GPUs" }, { "memory", "MiB" } }) do
        local key, unit = resource[1], resource[2]
        local holds = string.format("%s, the job would hold %.0f %s", why, held[key], unit)
        if partition[key] and held[key] > partition[key] then
            return string.format("%s, and one user may hold %.0f", holds, partition[key])
        elseif budget and budget[key] and held[key] * minutes > budget[key] then
            return string.format("%s for %.0f minutes, which is more than the whole budget", holds, minutes)
        end
    end
end

local function never_fits(job, partitions, budget)
    local why
    for _, name in ipairs(partitions) do
        why = PARTITIONS[name] and excess(job, PARTITIONS[name], budget)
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
    local account = next(BUDGETS) and (job.account or job.default_account or ""):lower()
    local budget, first = BUDGETS[account or ""], PARTITIONS[partitions[1] or ""]
    if budget and first and not first.minutes and job.time_limit == slurm.NO_VAL then
        job.time_limit = {{ BUDGETED_MINUTES }}
        slurm.log_user("the account %s has a budget, so a job without --time gets {{ BUDGETED_MINUTES }} minutes", account)
    end

    -- A QOS of the site's may lift a partition's limits.
    local why = not job.qos and never_fits(job, partitions, budget)
    if why then
        slurm.log_user("%s", why)
        return slurm.ESLURM_ACCOUNTING_POLICY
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

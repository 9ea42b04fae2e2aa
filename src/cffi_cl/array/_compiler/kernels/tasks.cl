// What reductions and scans share. Each row is cut into chunks of `span` columns. With MERGES,
// the rows are reduced too, in tiers of `height`; else each row is a tier.

// One element: its stores are made, and its term is given.
XP_INLINE xp_total xp_step(PARAMETERS, INDEX row, INDEX column) {
    xp_values values = xp_compute(ARGUMENTS, row, column);
    xp_store(ARGUMENTS, row, column, &values);
    return (xp_total){TERM(values)};
}

#define COMBINE(to, a, b) SET_TOTAL(to, xp_combine(TOTAL(a), TOTAL(b)))

#if IS_CPU

// A work-item takes one chunk of `height` rows.
#define TAKE_TASK \
    ENTER(get_global_id(2)); \
    INDEX chunk = get_global_id(0), left = chunk * span, right = min(left + span, columns); \
    INDEX top = get_global_id(1) * height, bottom = min(top + height, rows)

#else

// A team of 2^shift work-items takes one chunk of one tier. Neighbouring teams take neighbouring
// tiers, so teams of one suit an array whose rows are closer together than its columns.
// A team beyond the last task has no columns, and still comes to every barrier.
#define TASKS INDEX span, INDEX chunks, INDEX tiers, INDEX tasks, INDEX shift
#define TAKE_TASK \
    int item = get_local_id(0), team = 1 << (int)shift, lane = item & (team - 1); \
    INDEX task = get_global_id(0) >> shift; \
    bool has_task = task < tasks; \
    task = has_task ? task : 0; \
    INDEX tier = task % tiers, chunk = task / tiers % chunks; \
    ENTER(task / tiers / chunks); \
    INDEX left = chunk * span, right = has_task ? min(left + span, columns) : 0

#endif

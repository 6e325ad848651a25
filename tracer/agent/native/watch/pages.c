/* A page is closed to writes while a guard lies on it, and to reads too if the GPU may write there. A loan opens it. */
#include "../host.h"

#include <errno.h>
#include <sys/mman.h>

enum { OPEN = PROT_READ | PROT_WRITE, MOST_LOANS = 1024 };

static struct loan { struct range pages; word borrower; } loans[MOST_LOANS];
static size_t loan_count;

/* Whether `pages` has the first page of `run`, which is cut off where the answer changes. */
static bool has_start(struct range pages, struct range *run)
{
    word edge = pages.start > run->start ? pages.start : pages.end;
    if (edge > run->start && edge < run->end)
        run->end = edge;
    return overlap(pages, byte_at(run->start));
}

static int protection_of(struct range *run)
{
    int protection = OPEN;
    for (const struct guard *guard = guards; guard < guards + guard_count; guard++)
        if (!guard->is_sampled && has_start(pages_of(guard->claim.hull), run))
            protection &= guard->claim.use == UPLOAD ? PROT_READ : PROT_NONE;
    for (const struct loan *loan = loans; loan < loans + loan_count; loan++)
        if (has_start(loan->pages, run))
            protection = OPEN;
    return protection;
}

/* The kernel allows a process only so many mappings. Opening a whole region joins its pieces again. */
static void set_protection(struct range pages, int protection)
{
    int error = errno;
    if (mprotect((void *)pages.start, pages.end - pages.start, protection) != 0 && region_at(pages.start)) {
        pages = pages_of(region_at(pages.start)->range);
        mprotect((void *)pages.start, pages.end - pages.start, OPEN);
    }
    errno = error;
}

void protect(struct range range)
{
    for (struct range rest = pages_of(range), run; rest.start < rest.end; rest.start = run.end) {
        run = rest;
        int protection = protection_of(&run);
        set_protection(run, protection);
    }
}

void open_page(word address, bool for_writing)
{
    struct range page = pages_of(byte_at(address));
    set_protection(page, for_writing ? OPEN : PROT_READ | protection_of(&page));
}

/* ---- Loans. ---- */

/* Without room for the loan, the guards go instead. */
static bool add_loan(struct range range, word borrower)
{
    bool has_room = loan_count < MOST_LOANS, is_protected = false, is_guarded = false;
    for (struct guard *guard = guards + guard_count; guard-- > guards;)
        if (!guard->is_sampled && overlap(pages_of(guard->claim.hull), range)) {
            is_protected = true;
            is_guarded |= overlap(guard->claim.hull, range);
            if (!has_room)
                drop_guard(guard);
        }
    if (has_room)
        loans[loan_count] = (struct loan){pages_of(range), borrower}, STORE(loan_count, loan_count + 1);
    if (is_protected)
        protect(range);
    return is_guarded;
}

bool lend(struct range range, word borrower)
{
    if (!LOAD(region_count) || !lock_host())
        return false;
    const struct region *region = region_at(range.start);
    if (region && (range.end > region->range.end || range.end < range.start))
        range.end = region->range.end;
    bool is_guarded = region && region->kind != REGISTERED && add_loan(range, borrower);
    unlock_host();
    return is_guarded;
}

void end_loans(word borrower)
{
    if (!LOAD(loan_count) || !lock_host())
        return;
    for (struct loan *loan = loans + loan_count; loan-- > loans;)
        if (loan->borrower == borrower) {
            struct range pages = loan->pages;
            *loan = loans[loan_count - 1];
            STORE(loan_count, loan_count - 1);
            if (guard_count && region_at(pages.start))
                protect(pages);
        }
    unlock_host();
}

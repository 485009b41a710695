#include "echoprobe/report/plot.h"

#include "echoprobe/report/report.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

enum { WIDTH = 960, MARGIN = 20, LEFT = 90, RIGHT = 930, LINE = 18, COLUMNS = 116 };
enum { TIMES_HEIGHT = 230, RATES_HEIGHT = 120, GAP = 40 };
enum { CHANGES_LISTED = 8, RATE_STEPS_MAX = 128, TICKS_MAX = 10, SPAN_SIZE = 32 };

/* The plot brings its own background, so it can be read on any page. */
static const char style[] =
    "<style>\n"
    "text{fill:#1f2328;white-space:pre}.page{fill:#fff}\n"
    "path{fill:none;stroke-linecap:round;stroke-linejoin:round}.grid{stroke:#8884}\n"
    ".s0{stroke:#0969da}text.s0{fill:#0969da}.s1{stroke:#b35900}text.s1{fill:#b35900}\n"
    "text.s0,text.s1{stroke:none}.range{stroke-width:3;opacity:.5}.mean{stroke-width:1.3}\n"
    ".outage{fill:#e5484d;opacity:.3}.timeout{fill:#e5484d}.backend{fill:#9a6ee8}\n"
    "text.bad{fill:#cf222e}text.good{fill:#1a7f37}text.change{fill:#8250df}\n"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}\n"
    "path.s0{stroke:#58a6ff}text.s0{fill:#58a6ff}path.s1{stroke:#f0a040}text.s1{fill:#f0a040}\n"
    ".outage{opacity:.4}text.bad{fill:#ff7b72}text.good{fill:#56d364}text.change{fill:#bc8cff}}\n"
    "</style>\n";

struct canvas {
    FILE *file; /* NULL: only the height is wanted */
    const struct plot *plot;
    const struct timeline *timeline;
    nanos span;
    size_t count; /* of the slices in use */
    int y;
    int column; /* of the text that is being written */
};

PRINTF_LIKE(2, 3) static void put(const struct canvas *canvas, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (canvas->file)
        vfprintf(canvas->file, format, arguments);
    va_end(arguments);
}

static void begin_line(struct canvas *canvas, const char *class)
{
    canvas->column = 0;
    put(canvas, "<text x='%d' y='%d' class='%s'>", MARGIN, canvas->y += LINE, class);
}

/* For all text from outside. Only printable ASCII is sure to be valid in XML. */
static void put_text(struct canvas *canvas, const char *class, const char *text)
{
    for (const char *at = text; *at; at++) {
        bool starts_word = at == text || at[-1] == ' ';
        if (canvas->column + (starts_word ? MIN((int)strcspn(at, " "), COLUMNS / 2) : 1) >
            COLUMNS) {
            put(canvas, "</text>\n");
            begin_line(canvas, class);
        }
        unsigned char byte = (unsigned char)*at;
        put(canvas, !isprint(byte) ? "\\x%02x" : strchr("<>&", byte) ? "&#%d;" : "%c", byte);
        canvas->column += isprint(byte) ? 1 : 4;
    }
}

PRINTF_LIKE(3, 4)
static void put_line(struct canvas *canvas, const char *class, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    begin_line(canvas, class);
    put_text(canvas, class, text);
    put(canvas, "</text>\n");
}

static const char *format_time(char text[static SPAN_SIZE], nanos moment)
{
    json_t *time = report_time(clock_now() - moment);
    snprintf(text, SPAN_SIZE, "%s", time ? json_string_value(time) : "");
    json_decref(time);
    return text;
}

#define TIME_TEXT(moment) format_time((char[SPAN_SIZE]){ 0 }, moment)

static void put_heading(struct canvas *canvas)
{
    const struct plot *plot = canvas->plot;
    begin_line(canvas, "");
    put_text(canvas, "", "$ echoprobe");
    for (char *const *word = plot->words + 1; *word && canvas->y < 6 * LINE; word++) {
        char text[4 * COLUMNS];
        snprintf(text, sizeof text, strpbrk(*word, " *?[]<>&;|$") ? " '%s'" : " %s", *word);
        put_text(canvas, "", text);
    }
    put(canvas, "</text>\n");
    put_line(canvas, "", "Began at %s (UTC), and ran for %.1f s",
             TIME_TEXT(plot->ended_at - canvas->span), clock_seconds(canvas->span));
    if (plot->verdict->kind == PROBLEM_NONE)
        put_line(canvas, "good", "PASS");
    else
        put_line(canvas, "bad", "FAIL: %s", plot->verdict->text);
}

static double x_at(const struct canvas *canvas, nanos since_start)
{
    return LEFT + (RIGHT - LEFT) * fmin((double)since_start / (double)canvas->span, 1);
}

static double x_of(const struct canvas *canvas, size_t slice)
{
    return x_at(canvas, (nanos)slice * canvas->timeline->width);
}

/* The least of 1, 2, 5, 10, 20 and so on that is at least this much. */
static double round_up(double least)
{
    double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void put_time_axis(const struct canvas *canvas, int height)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = { { "d", 86400 }, { "h", 3600 }, { "min", 60 }, { "s", 1 } };
    double seconds = clock_seconds(canvas->span);
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && seconds < 4 * units[unit].seconds)
        unit++;
    double step = round_up(seconds / units[unit].seconds / TICKS_MAX);
    for (int i = 0; i * step * units[unit].seconds <= seconds; i++) {
        double x = x_at(canvas, (nanos)(i * step * units[unit].seconds * SECOND));
        put(canvas,
            "<path class='grid' d='M%.1f %dv%d'/><text x='%.1f' y='%d' text-anchor='middle'>%g "
            "%s</text>\n",
            x, canvas->y, height, x, canvas->y + height + LINE - 2, i * step, units[unit].name);
    }
}

static void put_level(const struct canvas *canvas, double y, double value, const char *unit)
{
    put(canvas,
        "<path class='grid' d='M%d %.1fH%d'/><text x='%d' y='%.1f' text-anchor='end'>%g%s</text>\n",
        LEFT, y, RIGHT, LEFT - 6, y + 4, value, unit);
}

/* Each stretch of marked slices is at least a little wider than a line. */
static void put_marks(const struct canvas *canvas, unsigned mark, const char *class, int height)
{
    const struct slice *slices = canvas->timeline->slices;
    for (size_t first = 0, end; first < canvas->count; first = end + 1) {
        for (end = first; end < canvas->count && slices[end].marks & mark;)
            end++;
        if (end > first)
            put(canvas, "<rect class='%s' x='%.1f' y='%d' width='%.1f' height='%d'/>\n", class,
                x_of(canvas, first), canvas->y, fmax(x_of(canvas, end) - x_of(canvas, first), 1.5),
                height);
    }
}

static void put_frame(const struct canvas *canvas, int height)
{
    put_marks(canvas, MARK_OUTAGE, "outage", height);
    put_marks(canvas, MARK_BACKEND, "backend", height);
    put_time_axis(canvas, height);
}

/* Powers of ten of a millisecond. A spike and the usual time may be a thousandfold apart. */
struct decades {
    double low;
    double high;
};

static double decade_of(double time)
{
    return log10(milliseconds(fmax(time, MICROSECOND)));
}

static double y_of(const struct canvas *canvas, struct decades decades, double time)
{
    return canvas->y +
           TIMES_HEIGHT * (decades.high - decade_of(time)) / (decades.high - decades.low);
}

static void put_series(const struct canvas *canvas, struct decades decades, enum series series)
{
    const struct slice *slices = canvas->timeline->slices;
    put(canvas, "<path class='s%d range' d='", series);
    for (size_t i = 0; i < canvas->count; i++)
        if (slices[i].times[series].count > 0)
            put(canvas, "M%.1f %.1fV%.1f", x_of(canvas, i),
                y_of(canvas, decades, (double)slices[i].times[series].min),
                y_of(canvas, decades, (double)slices[i].times[series].max) - 0.1);
    put(canvas, "'/>\n<path class='s%d mean' d='", series);
    unsigned breaks = MARK_OUTAGE | (series == SERIES_MESSAGES ? MARK_TIMEOUT : MARK_LOST_PING);
    bool is_joined = false;
    for (size_t i = 0; i < canvas->count; i++) {
        const struct spread_of_times *times = &slices[i].times[series];
        if (times->count > 0)
            put(canvas, "%c%.1f %.1f", is_joined ? 'L' : 'M', x_of(canvas, i),
                y_of(canvas, decades, times->sum / (double)times->count));
        is_joined = times->count > 0 || (is_joined && !(slices[i].marks & breaks));
    }
    put(canvas, "'/>\n");
}

static void put_round_trips(struct canvas *canvas)
{
    struct decades decades = { INFINITY, -INFINITY };
    bool has_series[SERIES_COUNT] = { false };
    for (size_t i = 0; i < canvas->count * SERIES_COUNT; i++) {
        const struct spread_of_times *times =
            &canvas->timeline->slices[i / SERIES_COUNT].times[i % SERIES_COUNT];
        if (times->count == 0)
            continue;
        has_series[i % SERIES_COUNT] = true;
        decades.low = fmin(decades.low, floor(decade_of((double)times->min)));
        decades.high = fmax(decades.high, floor(decade_of((double)times->max)) + 1);
    }
    if (decades.low > decades.high)
        decades = (struct decades){ 0, 1 };
    put(canvas, "<text x='%d' y='%d'>Round trip: mean and range</text>\n", LEFT,
        canvas->y += 2 * LINE);
    for (int series = 0; series < SERIES_COUNT; series++)
        if (has_series[series])
            put(canvas, "<text x='%d' y='%d' class='s%d'>&#9679; %s</text>\n", 560 + 130 * series,
                canvas->y, series, series ? canvas->plot->beside : "messages");
    canvas->y += LINE / 2;
    put_frame(canvas, TIMES_HEIGHT);
    put_marks(canvas, MARK_TIMEOUT | MARK_LOST_PING, "timeout", LINE / 2);
    for (int power = (int)decades.low; power <= (int)decades.high; power++)
        put_level(canvas, y_of(canvas, decades, pow(10, power) * MILLISECOND),
                  pow(10, power < 3 ? power : power - 3), power < 3 ? " ms" : " s");
    for (int series = 0; series < SERIES_COUNT; series++)
        put_series(canvas, decades, series);
    canvas->y += TIMES_HEIGHT + GAP;
}

static double bits_per_second(const struct canvas *canvas, size_t first, size_t count)
{
    double bytes = 0;
    for (size_t i = first; i < first + count; i++)
        bytes += (double)canvas->timeline->slices[i].bytes;
    return 8 * bytes / clock_seconds((nanos)count * canvas->timeline->width);
}

/* A step is as long as the time between messages, or longer. The last, which is not whole, is left
 * out. */
static void put_throughput(struct canvas *canvas)
{
    static const char *const units[] = { "bit/s", "kbit/s", "Mbit/s", "Gbit/s" };
    const struct timeline *timeline = canvas->timeline;
    size_t end = timeline->load_ended_at
                     ? timeline_extend(canvas->plot->timeline, timeline->load_ended_at)
                     : canvas->count;
    size_t step = 1;
    while (2 * step <= canvas->count && (canvas->count / step > RATE_STEPS_MAX ||
                                         (nanos)step * timeline->width < timeline->pace / 4 * 3))
        step *= 2;
    double most = 1;
    for (size_t i = 0; i + step < end; i += step)
        most = fmax(most, bits_per_second(canvas, i, step));
    most = round_up(most);
    int unit = MIN((int)log10(most) / 3, (int)COUNT_OF(units) - 1);
    put(canvas, "<text x='%d' y='%d'>Throughput, in %s</text>\n", LEFT, canvas->y, units[unit]);
    canvas->y += LINE / 2;
    put_frame(canvas, RATES_HEIGHT);
    for (int i = 0; i <= 2; i++)
        put_level(canvas, canvas->y + RATES_HEIGHT * (1 - i / 2.0), most * i / 2 / pow(1000, unit),
                  "");
    put(canvas, "<path class='s0 mean' d='");
    for (size_t i = 0; i + step < end; i += step)
        put(canvas, "%c%.1f %.1fH%.1f", i ? 'L' : 'M', x_of(canvas, i),
            canvas->y + RATES_HEIGHT * (1 - bits_per_second(canvas, i, step) / most),
            x_of(canvas, i + step));
    put(canvas, "'/>\n");
    canvas->y += RATES_HEIGHT + GAP - LINE / 2;
}

static void put_events(struct canvas *canvas)
{
    const struct timeline *timeline = canvas->timeline;
    const json_t *changes = json_object_get(canvas->plot->result, "backend_changes");
    if (timeline->outage_count > TIMELINE_OUTAGES)
        put_line(canvas, "bad",
                 "%" PRIu64 " outages, of which these are the longest:", timeline->outage_count);
    for (size_t i = 0; i < MIN(timeline->outage_count, TIMELINE_OUTAGES); i++) {
        const struct timed_outage *outage = &timeline->longest[i];
        put_line(canvas, "bad",
                 "Outage (red band): began at %s, %.3f s into the run, and lasted %s%.3f s",
                 TIME_TEXT(outage->began_at), clock_seconds(outage->began_at - timeline->began_at),
                 outage->has_ended ? "" : "at least ", clock_seconds(outage->length));
    }
    const json_t *result = canvas->plot->result;
    const double timeouts[] = { number_at(result, "lost") + number_at(result, "late"),
                                number_at(result, "pings_lost") };
    for (size_t i = 0; i < COUNT_OF(timeouts); i++)
        if (timeouts[i] > 0)
            put_line(canvas, "bad", "%.0f %s timed out (red marks at the top, where each was sent)",
                     timeouts[i], i ? "pings" : "messages");
    for (size_t i = 0; i < MIN(json_array_size(changes), CHANGES_LISTED); i++) {
        const json_t *change = json_array_get(changes, i);
        put_line(canvas, "change", "Backend (purple line): %.60s %s answered %.3f s into the run",
                 text_at(change, "instance"),
                 json_is_true(json_object_get(change, "answers")) ? "first" : "last",
                 number_at(change, "start_seconds"));
    }
    if (json_array_size(changes) > CHANGES_LISTED)
        put_line(canvas, "change", "Further changes of backend are drawn, but not listed");
}

/* Returns the height. */
static int put_body(struct canvas canvas)
{
    put_heading(&canvas);
    if (canvas.timeline) {
        put_round_trips(&canvas);
        put_throughput(&canvas);
        put_events(&canvas);
    }
    return canvas.y + MARGIN;
}

void plot_write(FILE *file, const struct plot *plot)
{
    struct canvas canvas = { .plot = plot, .timeline = plot->timeline, .y = LINE / 2 };
    if (plot->timeline) {
        canvas.span = MAX(plot->ended_at - plot->timeline->began_at, MILLISECOND);
        canvas.count = timeline_extend(plot->timeline, plot->ended_at);
    }
    int height = put_body(canvas);
    canvas.file = file;
    put(&canvas,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
        "font-family='monospace' font-size='13'>\n%s<rect class='page' width='%d' height='%d'/>\n",
        WIDTH, height, WIDTH, height, style, WIDTH, height);
    put_body(canvas);
    put(&canvas, "</svg>\n");
}

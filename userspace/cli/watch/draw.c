// SPDX-License-Identifier: GPL-2.0-only
/* A frame of top as tables, which fit in 80 columns. */
#include <math.h>
#include <sys/param.h>

#include "frame.h"

#define NAME_WIDTH_MIN	14
#define NUMBER_WIDTH	6
#define BAR_WIDTH	8

#define STYLE_TITLE	"\033[7m"
#define STYLE_BAR	"\033[36m"
#define STYLE_ALARM	"\033[1;31m"
#define STYLE_NONE	"\033[m"

enum look {
	LOOK_COUNT,
	LOOK_BYTES,
	LOOK_TIME,
	LOOK_PERCENT,
	LOOK_BAR,	/* of the member over @whole; without one, over 1 */
	LOOK_RANK,	/* a bar of the member over the greatest in its column */
};

struct gauge {
	const char *title;
	const char *member;
	enum look look;
	const char *whole;
};

struct panel {
	const char *title;
	const char *group;
	const struct gauge *gauges;
};

#define GAUGES(...)	((const struct gauge[]){ __VA_ARGS__, {} })
#define GAUGE_P50	{ "P50", "p50_ns", LOOK_TIME }
#define GAUGE_P99	{ "P99", "p99_ns", LOOK_TIME }
#define GAUGE_READ	{ "READ/s", "read_bytes_per_sec", LOOK_BYTES }
#define GAUGE_WRITE	{ "WRIT/s", "written_bytes_per_sec", LOOK_BYTES }

static const struct panel panels[] = {
	{ "SERVER", "servers", GAUGES({ "VERB/s", "verbs_per_sec", LOOK_COUNT },
				      GAUGE_READ, GAUGE_WRITE, GAUGE_P50, GAUGE_P99,
				      { "SIZE", "capacity_bytes", LOOK_BYTES },
				      { "USED", "used_bytes", LOOK_BYTES },
				      { "", "used_bytes", LOOK_BAR, "capacity_bytes" }) },
	{ "INDEX", "indexes", GAUGES({ "OPS/s", "ops_per_sec", LOOK_COUNT },
				     { "PUTS/s", "writes_per_sec", LOOK_COUNT },
				     { "V/OP", "verbs_per_op", LOOK_COUNT }, GAUGE_P50, GAUGE_P99,
				     { "USED", "remote_bytes", LOOK_BYTES },
				     { "HITS", "leaf_hit_ratio", LOOK_PERCENT },
				     { "", "leaf_hit_ratio", LOOK_BAR },
				     { "INNER", "inner_hit_ratio", LOOK_PERCENT },
				     { "LOAD", "ops_per_sec", LOOK_RANK }) },
	{ "REGION", "regions", GAUGES({ "OPS/s", "ops_per_sec", LOOK_COUNT },
				      GAUGE_READ, GAUGE_WRITE, GAUGE_P50, GAUGE_P99,
				      { "SIZE", "size_bytes", LOOK_BYTES },
				      { "CACHED", "cached_bytes", LOOK_BYTES },
				      { "", "cached_bytes", LOOK_BAR, "size_bytes" },
				      { "LOAD", "ops_per_sec", LOOK_RANK }) },
};

/* What every panel gets room for, before names get more than their least. */
#define CORE_WIDTH	(7 * (1 + NUMBER_WIDTH) + 1 + BAR_WIDTH)

static json_object *row_of(json_object *rows, size_t i)
{
	return json_object_array_get_idx(rows, i);
}

static double real_of(json_object *row, const char *name)
{
	return json_object_get_double(member_of(row, name));
}

/* Three digits and the unit that suits them. */
static struct phrase scaled(double value, double step, const char *const *units)
{
	struct phrase phrase;
	int decimals;

	for (; value >= 999.5 && units[1]; units++)
		value /= step;
	decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2;
	snprintf(phrase.text, sizeof(phrase.text), "%.*f%s", decimals, value, *units);
	return phrase;
}

static struct phrase number(double value, enum look look)
{
	static const char *const counts[] = { "", "k", "M", "G", "T", NULL };
	static const char *const sizes[] = { "", "K", "M", "G", "T", "P", NULL };
	static const char *const times[] = { "ns", "us", "ms", "s", NULL };
	struct phrase phrase;

	if (look != LOOK_PERCENT)
		return scaled(value, look == LOOK_BYTES ? 1024 : 1000,
			      look == LOOK_BYTES ? sizes : look == LOOK_TIME ? times : counts);
	snprintf(phrase.text, sizeof(phrase.text), "%.0f%%", 100 * value);
	return phrase;
}

static void set_style(const struct canvas *canvas, const char *style)
{
	if (canvas->styled)
		fputs(style, canvas->out);
}

static void draw_bar(const struct canvas *canvas, double part, double whole)
{
	static const char *const eighths[] = {
		"·", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"
	};
	double share = whole > 0 ? MIN(part / whole, 1) : 0;
	int left = (int)ceil(share * 8 * BAR_WIDTH);

	set_style(canvas, STYLE_BAR);
	for (int i = 0; i < BAR_WIDTH; i++, left = MAX(left - 8, 0))
		fputs(canvas->blocks ? eighths[MIN(left, 8)] : left >= 4 ? "#" : ".", canvas->out);
	set_style(canvas, STYLE_NONE);
}

static int gauge_width(const struct gauge *gauge)
{
	return gauge->look >= LOOK_BAR ? BAR_WIDTH : NUMBER_WIDTH;
}

static void draw_gauge(const struct canvas *canvas, const struct gauge *gauge, json_object *rows,
		       json_object *row)
{
	double value = real_of(row, gauge->member);

	if (!member_of(row, gauge->member))
		fprintf(canvas->out, "%*s", gauge_width(gauge), gauge->look < LOOK_BAR ? "-" : "");
	else if (gauge->look == LOOK_RANK)
		draw_bar(canvas, value, real_of(row_of(rows, 0), gauge->member));
	else if (gauge->look == LOOK_BAR)
		draw_bar(canvas, value, gauge->whole ? real_of(row, gauge->whole) : 1);
	else
		fprintf(canvas->out, "%*s", NUMBER_WIDTH, number(value, gauge->look).text);
}

static const char *name_of(json_object *row)
{
	return json_object_get_string(member_of(row, "name"));
}

/* What is wrong with it, or NULL. */
static const char *trouble(json_object *row)
{
	const char *state = json_object_get_string(member_of(row, "state"));

	if (state)
		return strcmp(state, "up") ? state : NULL;
	if (member_of(row, "healthy") && !json_object_get_boolean(member_of(row, "healthy")))
		return "not all there";
	return NULL;
}

/* The titles if there is no @row. Gauges that do not fit are left out. */
static void draw_row(const struct canvas *canvas, const struct panel *panel, int name_width,
		     json_object *rows, json_object *row)
{
	const char *name = row ? name_of(row) : panel->title;
	int used = name_width;

	set_style(canvas, !row ? STYLE_TITLE : trouble(row) ? STYLE_ALARM : "");
	if ((int)strlen(name) > name_width)
		fprintf(canvas->out, "%.*s+", name_width - 1, name);
	else
		fprintf(canvas->out, "%-*s", name_width, name);

	for (const struct gauge *gauge = panel->gauges; gauge->title; gauge++) {
		/* An object that has lost a part may still be at work. */
		if (row && trouble(row) && !real_of(row, "ops_per_sec")) {
			fprintf(canvas->out, " %s; %s", trouble(row),
				member_of(row, "state") ? "run 'yonder doctor'" : "see its info");
			break;
		}
		used += 1 + gauge_width(gauge);
		if (used > canvas->width)
			break;
		fputc(' ', canvas->out);
		if (row)
			draw_gauge(canvas, gauge, rows, row);
		else
			fprintf(canvas->out, gauge->look < LOOK_BAR ? "%*s" : "%-*s",
				gauge_width(gauge), gauge->title);
	}
	set_style(canvas, STYLE_NONE);
	fputc('\n', canvas->out);
}

static void draw_usage(const struct canvas *canvas, double used, double capacity)
{
	draw_bar(canvas, used, capacity);
	fprintf(canvas->out, " %s/%s", number(used, LOOK_BYTES).text,
		number(capacity, LOOK_BYTES).text);
}

/* The pool's figures are those of the servers that answer. */
static void draw_summary(json_object *frame, const struct canvas *canvas)
{
	json_object *servers = member_of(frame, "servers");
	size_t up = 0, nr = json_object_array_length(servers);
	double used = 0, capacity = 0;

	for (size_t i = 0; i < nr; i++) {
		json_object *server = row_of(servers, i);

		up += !trouble(server);
		used += real_of(server, "used_bytes");
		capacity += real_of(server, "capacity_bytes");
	}
	fprintf(canvas->out, "%zu of %zu servers up   pool ", up, nr);
	if (capacity > 0)
		draw_usage(canvas, used, capacity);
	else
		fputs("unknown", canvas->out);
	fputs("   cache ", canvas->out);
	draw_usage(canvas, real_of(frame, "cache_bytes"), real_of(frame, "cache_limit_bytes"));
	fputc('\n', canvas->out);
}

/* Deals the lines out in turn, so that no panel crowds out another. */
static void share_lines(json_object *frame, int height, size_t lines[ARRAY_SIZE(panels)])
{
	size_t wanted[ARRAY_SIZE(panels)];
	int left = height - 2;
	bool more = true;

	for (size_t i = 0; i < ARRAY_SIZE(panels); i++) {
		wanted[i] = json_object_array_length(member_of(frame, panels[i].group));
		lines[i] = height ? 0 : wanted[i];
		left -= wanted[i] ? 2 : 0;
	}
	while (more) {
		more = false;
		for (size_t i = 0; i < ARRAY_SIZE(panels) && left > 0; i++) {
			if (lines[i] < wanted[i]) {
				lines[i]++;
				left--;
				more = true;
			}
		}
	}
}

static int name_width(json_object *frame, int width)
{
	int longest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(panels); i++) {
		json_object *rows = member_of(frame, panels[i].group);

		for (size_t j = 0; j < json_object_array_length(rows); j++)
			longest = MAX(longest, (int)strlen(name_of(row_of(rows, j))));
	}
	return MAX(MIN(longest, width - CORE_WIDTH), NAME_WIDTH_MIN);
}

void frame_draw(json_object *frame, const struct canvas *canvas)
{
	int names = name_width(frame, canvas->width);
	size_t lines[ARRAY_SIZE(panels)];

	share_lines(frame, canvas->height, lines);
	draw_summary(frame, canvas);
	for (size_t i = 0; i < ARRAY_SIZE(panels); i++) {
		json_object *rows = member_of(frame, panels[i].group);
		size_t nr = json_object_array_length(rows);
		size_t shown = lines[i] < nr && lines[i] > 1 ? lines[i] - 1 : lines[i];

		if (!lines[i])
			continue;
		fputc('\n', canvas->out);
		draw_row(canvas, &panels[i], names, rows, NULL);
		for (size_t j = 0; j < shown; j++)
			draw_row(canvas, &panels[i], names, rows, row_of(rows, j));
		if (shown < lines[i])
			fprintf(canvas->out, "and %zu more\n", nr - shown);
	}
}

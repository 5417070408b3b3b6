// SPDX-License-Identifier: GPL-2.0-only
#include "describe.h"

static const char *const healths[] = {
	[YONDER_HEALTH_OK] = "ok",
	[YONDER_HEALTH_UNREACHABLE] = "unreachable",
	[YONDER_HEALTH_DAMAGED] = "damaged",
	[YONDER_HEALTH_LOST] = "lost",
};

static void mark_unknown(json_object *object, const struct yonder_object_info *info)
{
	static const char *const attributes[] = {
		"pinned", "uid", "gid", "mode", "lease_policy", "size_bytes", "swap"
	};
	bool no_attributes = info->flags & YONDER_OBJECT_NO_ATTRS;

	for (size_t i = 0; no_attributes && i < ARRAY_SIZE(attributes); i++)
		if (json_object_object_get(object, attributes[i]))
			json_set_unknown(object, attributes[i]);
	if (!(info->flags & YONDER_OBJECT_NO_USAGE))
		return;
	json_set_unknown(object, "remote_bytes");
	/* A home that answers lists the segments on all servers, up or down. */
	if (no_attributes || !info->segments) {
		json_set_unknown(object, "segments");
		json_set_unknown(object, "segment_bytes");
	}
}

json_object *describe_object_info(const struct yonder_object_info *info)
{
	static const char *const policies[] = { "auto", "manual", "off" };
	json_object *object = json_new();
	char mode[16];

	snprintf(mode, sizeof(mode), "%04o", info->mode);
	json_add_text(object, "name", info->name);
	json_add_text(object, "id", text_id(info->id).text);
	json_add_text(object, "health", NAME_OF(healths, info->health));
	if (*info->home)
		json_add_text(object, "home", info->home);
	else
		json_set_unknown(object, "home");
	json_add_bool(object, "pinned", info->flags & YONDER_OBJECT_PINNED);
	json_add_count(object, "uid", info->uid);
	json_add_count(object, "gid", info->gid);
	json_add_text(object, "mode", mode);
	if (info->kind == YONDER_KIND_INDEX) {
		json_add_text(object, "lease_policy", NAME_OF(policies, info->lease_policy));
	} else {
		json_add_count(object, "size_bytes", info->size);
		json_add_bool(object, "swap", info->flags & YONDER_OBJECT_SWAP);
	}
	json_add_count(object, "segments", info->segments);
	json_add_count(object, "segment_bytes", info->segment_bytes);
	json_add_count(object, "remote_bytes", info->remote_bytes);
	mark_unknown(object, info);
	return object;
}

json_object *describe_share(const struct yonder_share *share)
{
	json_object *object = json_new();

	if (*share->addr)
		json_add_text(object, "address", share->addr);
	else
		json_set_unknown(object, "address");
	json_add_text(object, "id", text_id(share->server_id).text);
	json_add_text(object, "health", NAME_OF(healths, share->health));
	json_add_count(object, "segments", share->segments);
	json_add_count(object, "segment_bytes", share->segment_bytes);
	if (share->health == YONDER_HEALTH_OK)
		json_add_count(object, "remote_bytes", share->remote_bytes);
	else
		json_set_unknown(object, "remote_bytes");
	return object;
}

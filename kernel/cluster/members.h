/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A snapshot of the pool's members, and asking them all at once. A snapshot belongs to one
 * task. A set of its servers is a u64 with a bit for each place in @peers.
 */
#ifndef _YONDER_CLUSTER_MEMBERS_H
#define _YONDER_CLUSTER_MEMBERS_H

#include "cluster/peer.h"

/**
 * struct yonder_answer - what one server said when all were last asked
 * @err: as from yonder_ask(); -ECANCELED if it was not asked, or not waited for
 * @rpc: the request
 * @status: the reply to yonder_status_all()
 * @object: the reply to yonder_lookup_all()
 * @cause: the server's sentence, if it refused
 */
struct yonder_answer {
	int err;
	struct yonder_rpc rpc;
	union {
		struct yonder_wire_status status;
		struct yonder_wire_object object;
		char cause[YONDER_WHY_SIZE];
	};
};

/**
 * struct yonder_members - servers at one instant, up or down
 * @nr: how many
 * @answers: one for each, in the same allocation, so that asking them allocates nothing
 * @peers: the servers
 */
struct yonder_members {
	unsigned int nr;
	struct yonder_answer *answers;
	struct yonder_peer peers[];
};

#define yonder_for_each_peer(peer, members) \
	for (peer = (members)->peers; peer < (members)->peers + (members)->nr; peer++)

static inline struct yonder_answer *yonder_answer_of(const struct yonder_members *members,
						     const struct yonder_peer *peer)
{
	return &members->answers[peer - members->peers];
}

/* A snapshot of the listed servers, by id, less those being added. NULL if out of memory. */
struct yonder_members *yonder_members_get(void);

/* Every listed server, in the order of the slots. NULL if out of memory. */
struct yonder_members *yonder_members_get_listed(void);

void yonder_members_put(struct yonder_members *members);

/* The set of those of @members that are down. */
u64 yonder_members_down(const struct yonder_members *members);

/* The one of @members that is up and has @id, or NULL. */
const struct yonder_peer *yonder_members_find(const struct yonder_members *members, u64 id);

/* -EHOSTDOWN, naming it, if one of @members other than @spared is down. */
int yonder_members_need_up(const struct yonder_members *members, const struct yonder_server *spared,
			   char *why);

/*
 * Whether the snapshot has every member, by all that the servers have said so far. Ask
 * this after they have all denied something, before believing that the pool lacks it.
 */
bool yonder_members_complete(const struct yonder_members *members);

/*
 * Send @rpc to all of @members but the set @skip, and then wait for all their answers.
 * Returns -EINTR, or else the failure of the first server that has one.
 */
int yonder_ask_all(const struct yonder_members *members, u64 skip, const struct yonder_rpc *rpc,
		   char *why);

/* Ask @members for their status. One that has yet to join shows as closed. Zero or -EINTR. */
int yonder_status_all(const struct yonder_members *members, u64 skip, u64 deadline);

/*
 * Ask all of @members but the set @skip for the object @key. With @until_home, wait for no
 * others once the object's home has answered. Zero or -EINTR.
 */
int yonder_lookup_all(const struct yonder_members *members, u64 skip,
		      const struct yonder_wire_name *key, bool until_home, u64 deadline);

/* Put the failure in the answer of @peer into words, and return it. */
int yonder_answer_explain(const struct yonder_members *members, const struct yonder_peer *peer,
			  char *why);

#endif /* _YONDER_CLUSTER_MEMBERS_H */

/* SPDX-License-Identifier: GPL-2.0-only */
/* As much of the RDMA core as the module uses. net/verbs.c has it, and DMA is by address. */
#ifndef _SIM_LINUX_RDMA_H
#define _SIM_LINUX_RDMA_H

typedef u64 dma_addr_t;

enum dma_data_direction { DMA_BIDIRECTIONAL, DMA_TO_DEVICE, DMA_FROM_DEVICE };

struct scatterlist {
	struct page *page;
	u32 offset;
	u32 length;
};

#define sg_next(sg)			((sg) + 1)
#define sg_page(sg)			((sg)->page)
#define sg_dma_address(sg)		((uintptr_t)(sg)->page + (sg)->offset)
#define sg_dma_len(sg)			((sg)->length)
#define sg_copy_from_buffer		(void)not_simulated
#define ib_dma_map_sg			not_simulated
#define ib_dma_unmap_sg			(void)not_simulated
#define ib_uses_virt_dma(device)	true
#define dma_max_mapping_size(device)	SIZE_MAX
#define ib_dma_map_page(device, page, offset, len, direction)	((uintptr_t)(page) + (offset))
#define ib_dma_mapping_error(device, dma)	((void)(device), false)
#define ib_dma_unmap_page(...)			trace_nothing(0, __VA_ARGS__)
#define ib_dma_sync_single_for_cpu(...)		trace_nothing(0, __VA_ARGS__)
#define ib_dma_sync_single_for_device(...)	trace_nothing(0, __VA_ARGS__)

enum { IB_ATOMIC_NONE, IB_ATOMIC_HCA };
enum { IB_QPT_RC, IB_SIGNAL_REQ_WR, IB_POLL_SOFTIRQ, RDMA_PS_TCP, IB_CM_REJ_INVALID_SERVICE_ID };
enum { IB_CQ_NEXT_COMP = 1, IB_CQ_REPORT_MISSED_EVENTS = 2 };
enum { IB_SEND_SIGNALED = 1, IB_SEND_INLINE = 2 };
enum { IB_EVENT_QP_FATAL, IB_EVENT_QP_REQ_ERR, IB_EVENT_QP_ACCESS_ERR };
enum ib_wc_status { IB_WC_SUCCESS, IB_WC_WR_FLUSH_ERR, IB_WC_RETRY_EXC_ERR, IB_WC_REM_ACCESS_ERR };
enum ib_wc_opcode { IB_WC_SEND, IB_WC_RECV = 128 };

enum ib_wr_opcode {
	IB_WR_RDMA_READ,
	IB_WR_RDMA_WRITE,
	IB_WR_ATOMIC_CMP_AND_SWP,
	IB_WR_ATOMIC_FETCH_AND_ADD,
	IB_WR_SEND,
};

struct ib_device {
	char dev[8];
	int num_comp_vectors;
	struct ib_device_attr {
		int max_qp_wr;
		int max_cqe;
		int max_send_sge;
		int max_recv_sge;
		int max_sge_rd;
		int max_qp_init_rd_atom;
		int atomic_cap;
	} attrs;
};

struct ib_pd {
	struct ib_device *device;
	u32 local_dma_lkey;
};

struct ib_event {
	int event;
};

struct ib_cq {
	void *cq_context;
};

struct ib_cq_init_attr {
	u32 cqe;
	u32 comp_vector;
};

struct ib_wc {
	union {
		u64 wr_id;
		struct ib_cqe *wr_cqe;
	};
	enum ib_wc_status status;
	enum ib_wc_opcode opcode;
	u32 byte_len;
};

struct ib_cqe {
	void (*done)(struct ib_cq *cq, struct ib_wc *wc);
};

struct ib_sge {
	u64 addr;
	u32 length;
	u32 lkey;
};

struct ib_recv_wr {
	union {
		u64 wr_id;
		struct ib_cqe *wr_cqe;
	};
	struct ib_sge *sg_list;
	int num_sge;
};

struct ib_send_wr {
	struct ib_send_wr *next;
	union {
		u64 wr_id;
		struct ib_cqe *wr_cqe;
	};
	struct ib_sge *sg_list;
	int num_sge;
	enum ib_wr_opcode opcode;
	int send_flags;
};

struct ib_rdma_wr {
	struct ib_send_wr wr;
	u64 remote_addr;
	u32 rkey;
};

struct ib_atomic_wr {
	struct ib_send_wr wr;
	u64 remote_addr;
	u64 compare_add;
	u64 swap;
	u32 rkey;
};

struct ib_qp_init_attr {
	void (*event_handler)(struct ib_event *event, void *context);
	void *qp_context;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ib_qp_cap {
		u32 max_send_wr;
		u32 max_recv_wr;
		u32 max_send_sge;
		u32 max_recv_sge;
		u32 max_inline_data;
	} cap;
	int sq_sig_type;
	int qp_type;
};

struct ib_qp;

struct ib_pd *ib_alloc_pd(struct ib_device *device, unsigned int flags);
struct ib_cq *ib_create_cq(struct ib_device *device, void (*handler)(struct ib_cq *, void *),
			   void (*event)(struct ib_event *, void *), void *context,
			   const struct ib_cq_init_attr *attr);
void ib_destroy_cq(struct ib_cq *cq);
int ib_poll_cq(struct ib_cq *ib, int count, struct ib_wc *wcs);
int ib_req_notify_cq(struct ib_cq *ib, int flags);
int ib_post_send(struct ib_qp *local, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int ib_post_recv(struct ib_qp *local, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);

#define ib_alloc_cq_any(device, context, size, poll) \
	ib_create_cq(device, NULL, NULL, context, &(struct ib_cq_init_attr){ size })
#define ib_free_cq			ib_destroy_cq
#define ib_dealloc_pd			kfree
#define ib_mtu_enum_to_int(mtu)		(mtu)
#define ib_wc_status_msg(status)	"remote access error"
#define ib_event_msg(event)		"fatal error"
#define dev_name(dev)			(*(dev))

enum rdma_cm_event_type {
	RDMA_CM_EVENT_ADDR_RESOLVED,
	RDMA_CM_EVENT_ADDR_ERROR,
	RDMA_CM_EVENT_ROUTE_RESOLVED,
	RDMA_CM_EVENT_ROUTE_ERROR,
	RDMA_CM_EVENT_UNREACHABLE,
	RDMA_CM_EVENT_REJECTED,
	RDMA_CM_EVENT_ESTABLISHED,
	RDMA_CM_EVENT_DISCONNECTED,
	RDMA_CM_EVENT_DEVICE_REMOVAL,
	RDMA_CM_EVENT_ADDR_CHANGE,
};

struct rdma_conn_param {
	const void *private_data;
	u8 private_data_len;
	u8 initiator_depth;
	u8 flow_control;
	u8 retry_count;
	u8 rnr_retry_count;
};

struct rdma_cm_event {
	enum rdma_cm_event_type event;
	int status;
	struct {
		struct rdma_conn_param conn;
	} param;
};

struct rdma_cm_id {
	struct ib_device *device;
	void *context;
	struct ib_qp *qp;
	struct {
		struct {
			struct sockaddr_storage src_addr;
		} addr;
		struct sa_path_rec {
			int mtu;
		} *path_rec;
	} route;
};

typedef int (*rdma_cm_event_handler)(struct rdma_cm_id *id, struct rdma_cm_event *event);

struct rdma_cm_id *rdma_cm_create(rdma_cm_event_handler handler, void *context);
void rdma_destroy_id(struct rdma_cm_id *id);
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int ms);
int rdma_resolve_route(struct rdma_cm_id *id, int ms);
int rdma_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr);
void rdma_destroy_qp(struct rdma_cm_id *id);
int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param);

#define rdma_create_id(net, handler, context, ...)	rdma_cm_create(handler, context)
#define rdma_disconnect(id)			((void)(id))	/* destroying does that */
#define rdma_set_service_type(id, tos)		((void)(tos))
#define rdma_set_ack_timeout(id, timeout)	0
#define rdma_event_msg(event)			"an event"
#define rdma_reject_msg(id, reason)		"for some reason"
#define rdma_consumer_reject_data(id, event, len) \
	(*(len) = (event)->param.conn.private_data_len, (event)->param.conn.private_data)

#endif /* _SIM_LINUX_RDMA_H */

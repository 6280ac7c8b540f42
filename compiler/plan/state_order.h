/* State is updated in place, so no kernel may read an old value after it is overwritten. */
#ifndef HGC_PLAN_STATE_ORDER_H
#define HGC_PLAN_STATE_ORDER_H

#include "fuse/fuse.h"
#include "lower/lower.h"

/* Whether the groups keep to that. If not, it makes `order` safer, for another try. */
bool state_order_holds(const Fusion *fusion, UpdateOrder *order);

#endif

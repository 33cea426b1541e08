// programs/streams.py answers these.
#pragma once
#include "acl/acl_base.h"

#define ACL_EVENT_SYNC 1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 2U
#define ACL_EVENT_TIME_LINE 8U
#define ACL_STREAM_FAST_LAUNCH 1U
#define ACL_STREAM_FAST_SYNC 2U
#define ACL_CONTINUE_ON_FAILURE 0U
#define ACL_STOP_ON_FAILURE 1U

NPURIG_ACL(aclrtCreateStream, (aclrtStream* stream), stream)
NPURIG_ACL(aclrtDestroyStream, (aclrtStream stream), stream)
NPURIG_ACL(aclrtSetStreamFailureMode, (aclrtStream stream, uint64_t), stream)
NPURIG_ACL(aclrtSynchronizeStream, (aclrtStream stream), stream)
NPURIG_ACL(aclrtSynchronizeDevice, ())
NPURIG_ACL(aclrtCreateEvent, (aclrtEvent* event), event)
NPURIG_ACL(aclrtDestroyEvent, (aclrtEvent event), event)
NPURIG_ACL(aclrtRecordEvent, (aclrtEvent event, aclrtStream stream), event, stream)
NPURIG_ACL(aclrtResetEvent, (aclrtEvent event, aclrtStream), event)
NPURIG_ACL(aclrtStreamWaitEvent, (aclrtStream stream, aclrtEvent event), stream, event)
NPURIG_ACL(aclrtSynchronizeEvent, (aclrtEvent event), event)
NPURIG_ACL(aclrtEventElapsedTime, (float* milliseconds, aclrtEvent start, aclrtEvent end), milliseconds, start, end)

// Priorities, these flags and time limits change no result.
inline aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) { return aclrtCreateStream(stream); }
inline aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t) { return aclrtSynchronizeStream(stream); }
inline aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t) { return aclrtSynchronizeEvent(event); }
inline aclError aclrtSynchronizeDeviceWithTimeout(int32_t) { return aclrtSynchronizeDevice(); }

// Reports for CANN's error manager. The code that makes one logs the same text, and that is kept.
#pragma once
#define REPORT_INNER_ERR_MSG(...) ((void)0)
#define REPORT_PREDEFINED_ERR_MSG(...) ((void)0)
#define REPORT_USER_DEFINED_ERR_MSG(...) ((void)0)
#define REPORT_INNER_ERROR(...) ((void)0)
#define REPORT_CALL_ERROR(...) ((void)0)
#define REG_FORMAT_ERROR_MSG(...)

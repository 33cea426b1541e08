#pragma once

enum aclLogLevel { ACL_DEBUG, ACL_INFO, ACL_WARNING, ACL_ERROR };

template <class... Values> void aclAppLog(aclLogLevel level, const char*, const char*, uint32_t, const char* format, Values... values)
{
    if (level < ACL_WARNING) return;
    fprintf(stderr, format, values...);
    fputc('\n', stderr);
}

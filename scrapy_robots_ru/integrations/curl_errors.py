"""The errors of curl_cffi, which scrapy-impersonate passes on as they are."""

import re

from ..fetching.faults import Fault, loaded, proxy_fault

# By libcurl's codes: one class of curl_cffi stands for both a reset and a refused connection.
_BY_CODE = {
    5: Fault.DEAD_HOST,  # COULDNT_RESOLVE_PROXY
    6: Fault.DEAD_HOST,  # COULDNT_RESOLVE_HOST
    7: Fault.DEAD_HOST,  # COULDNT_CONNECT
    8: Fault.NO_WHOLE_ANSWER,  # WEIRD_SERVER_REPLY
    16: Fault.CUT,  # HTTP2
    18: Fault.CUT,  # PARTIAL_FILE
    28: Fault.NO_WHOLE_ANSWER,  # OPERATION_TIMEDOUT
    35: Fault.TLS,  # SSL_CONNECT_ERROR
    52: Fault.CUT,  # GOT_NOTHING
    55: Fault.CUT,  # SEND_ERROR
    56: Fault.CUT,  # RECV_ERROR
    60: Fault.TLS,  # PEER_FAILED_VERIFICATION
    61: Fault.NO_WHOLE_ANSWER,  # BAD_CONTENT_ENCODING
    92: Fault.CUT,  # HTTP2_STREAM
    95: Fault.CUT,  # HTTP3
    97: Fault.PROXY_ERROR,  # PROXY
}
_CUT_HANDSHAKE = re.compile("reset by peer|closed abruptly|SSL_ERROR_SYSCALL")


def curl_fault(error: BaseException) -> Fault | None:
    if not isinstance(error, loaded("curl_cffi.curl", "CurlError")):
        return None
    if "CONNECT tunnel failed" in str(error):
        return proxy_fault(error)
    fault = _BY_CODE.get(getattr(error, "code", 0))
    if fault is Fault.TLS and _CUT_HANDSHAKE.search(str(error)):
        return Fault.CUT
    return fault

// A native program that uses NVTX's own header.
#include <nvtx3/nvToolsExt.h>

int main(void) {
    nvtxRangePop();
    nvtxDomainHandle_t domain = nvtxDomainCreateA("engine");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = sizeof event};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    for (int i = 0; i < 3; i++) {
        nvtxRangePushA("outer");
        nvtxDomainRangePushEx(domain, &event);
        nvtxRangePushW(L"wide \u6a21");
        nvtxRangePop();
        nvtxRangePop();  // Each domain has a stack of its own.
        nvtxDomainRangePop(domain);
    }
}

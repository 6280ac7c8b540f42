#include "base/diag.h"

int main(void)
{
    return STATUS_USAGE;
}

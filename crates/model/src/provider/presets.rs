//! The table of providers.

use super::Provider;
use crate::Quirk::{self, *};
use crate::WireApi::{self, ChatCompletions as Chat, *};
use crate::wire::AuthStyle;

const fn preset(
    id: &'static str,
    endpoints: &'static [(WireApi, &'static str)],
    key_variables: &'static [&'static str],
) -> Provider {
    Provider { id, endpoints, key_variables, auth_style: None, quirks: &[], unlisted_quirks: &[] }
}

impl Provider {
    const fn keys_in(self, style: AuthStyle) -> Self {
        Self { auth_style: Some(style), ..self }
    }

    const fn always(self, quirks: &'static [Quirk]) -> Self {
        Self { quirks, ..self }
    }

    const fn if_unlisted(self, unlisted_quirks: &'static [Quirk]) -> Self {
        Self { unlisted_quirks, ..self }
    }
}

pub(super) static ALL: &[Provider] = &[
    preset("amazon-bedrock", &[(Bedrock, "https://bedrock-runtime.{AWS_REGION}.amazonaws.com")], &["AWS_BEARER_TOKEN_BEDROCK"]),
    preset("ant-ling", &[(Chat, "https://api.ant-ling.com/v1")], &["ANT_LING_API_KEY"]).always(&[MaxTokens]).if_unlisted(&[ThinkingType, NoEffort]),
    preset("anthropic", &[(Anthropic, "https://api.anthropic.com")], &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"]),
    preset("azure-openai-responses", &[(AzureResponses, "https://{AZURE_OPENAI_RESOURCE_NAME}.openai.azure.com/openai/v1")], &["AZURE_OPENAI_API_KEY"]),
    preset("baseten", &[(Chat, "https://inference.baseten.co/v1")], &["BASETEN_API_KEY"]).always(&[MaxTokens]),
    preset("cerebras", &[(Chat, "https://api.cerebras.ai/v1")], &["CEREBRAS_API_KEY"]).always(&[BareOverflow]),
    preset("cloudflare-ai-gateway", &[(Responses, "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}/openai"), (Anthropic, "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}/anthropic"), (Chat, "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}/compat")], &["CLOUDFLARE_API_KEY"]).keys_in(AuthStyle::CloudflareGateway),
    preset("cloudflare-workers-ai", &[(Chat, "https://api.cloudflare.com/client/v4/accounts/{CLOUDFLARE_ACCOUNT_ID}/ai/v1")], &["CLOUDFLARE_API_KEY"]),
    preset("deepseek", &[(Chat, "https://api.deepseek.com")], &["DEEPSEEK_API_KEY"]).always(&[MaxTokens]).if_unlisted(&[ThinkingType, ReasoningContent]),
    preset("fireworks", &[(Chat, "https://api.fireworks.ai/inference/v1"), (Anthropic, "https://api.fireworks.ai/inference")], &["FIREWORKS_API_KEY"]).if_unlisted(&[NoToolCache, EmptySignature]),
    preset("github-copilot", &[(Responses, "https://api.individual.githubcopilot.com"), (Anthropic, "https://api.individual.githubcopilot.com"), (Chat, "https://api.individual.githubcopilot.com")], &["GITHUB_COPILOT_TOKEN", "COPILOT_GITHUB_TOKEN"]).keys_in(AuthStyle::Bearer),
    preset("google", &[(Gemini, "https://generativelanguage.googleapis.com/v1beta")], &["GEMINI_API_KEY"]),
    preset("google-vertex", &[(Vertex, "https://{GOOGLE_CLOUD_LOCATION}-aiplatform.googleapis.com/v1/projects/{GOOGLE_CLOUD_PROJECT}/locations/{GOOGLE_CLOUD_LOCATION}/publishers/google")], &["GOOGLE_CLOUD_API_KEY"]),
    preset("groq", &[(Chat, "https://api.groq.com/openai/v1")], &["GROQ_API_KEY"]),
    preset("huggingface", &[(Chat, "https://router.huggingface.co/v1")], &["HF_TOKEN"]),
    preset("kimi-coding", &[(Anthropic, "https://api.kimi.com/coding"), (Chat, "https://api.kimi.com/coding/v1")], &["KIMI_API_KEY"]).always(&[MaxTokens]),
    preset("meta", &[(Responses, "https://api.meta.ai/v1")], &["META_API_KEY"]),
    preset("minimax", &[(Anthropic, "https://api.minimax.io/anthropic")], &["MINIMAX_API_KEY"]),
    preset("minimax-cn", &[(Anthropic, "https://api.minimaxi.com/anthropic")], &["MINIMAX_CN_API_KEY"]),
    preset("mistral", &[(Mistral, "https://api.mistral.ai/v1")], &["MISTRAL_API_KEY"]),
    preset("moonshotai", &[(Chat, "https://api.moonshot.ai/v1")], &["MOONSHOT_API_KEY"]).always(&[MaxTokens]).if_unlisted(&[ThinkingType, NoEffort]),
    preset("moonshotai-cn", &[(Chat, "https://api.moonshot.cn/v1")], &["MOONSHOT_API_KEY"]).always(&[MaxTokens]).if_unlisted(&[ThinkingType, NoEffort]),
    preset("nvidia", &[(Chat, "https://integrate.api.nvidia.com/v1")], &["NVIDIA_API_KEY"]).always(&[MaxTokens]),
    preset("openai", &[(Responses, "https://api.openai.com/v1"), (Chat, "https://api.openai.com/v1")], &["OPENAI_API_KEY"]).always(&[DeveloperRole, CacheKey]),
    preset("openai-codex", &[(CodexResponses, "https://chatgpt.com/backend-api")], &["OPENAI_CODEX_TOKEN"]),
    preset("opencode", &[(Responses, "https://opencode.ai/inference/openai/v1"), (Anthropic, "https://opencode.ai/inference/anthropic"), (Gemini, "https://opencode.ai/inference/google/v1beta"), (Chat, "https://opencode.ai/inference/openai/v1")], &["OPENCODE_API_KEY"]),
    preset("opencode-go", &[(Responses, "https://opencode.ai/inference/go/openai/v1"), (Anthropic, "https://opencode.ai/inference/go/anthropic"), (Gemini, "https://opencode.ai/inference/go/google/v1beta"), (Chat, "https://opencode.ai/inference/go/openai/v1")], &["OPENCODE_API_KEY"]),
    preset("openrouter", &[(Chat, "https://openrouter.ai/api/v1"), (Responses, "https://openrouter.ai/api/v1"), (Anthropic, "https://openrouter.ai/api")], &["OPENROUTER_API_KEY"]).always(&[NestedEffort]),
    preset("qwen-token-plan", &[(Chat, "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1")], &["QWEN_TOKEN_PLAN_API_KEY"]).if_unlisted(&[EnableThinking, NoEffort]),
    preset("qwen-token-plan-cn", &[(Chat, "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1")], &["QWEN_TOKEN_PLAN_CN_API_KEY", "QWEN_TOKEN_PLAN_API_KEY"]).if_unlisted(&[EnableThinking, NoEffort]),
    preset("qwen-token-plan-individual", &[(Chat, "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1")], &["QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY"]).if_unlisted(&[EnableThinking, NoEffort]),
    preset("qwen-token-plan-individual-cn", &[(Chat, "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1")], &["QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY"]).if_unlisted(&[EnableThinking, NoEffort]),
    preset("radius", &[(PiMessages, "https://radius.pi.dev/v1")], &["RADIUS_API_KEY"]),
    preset("together", &[(Chat, "https://api.together.ai/v1")], &["TOGETHER_API_KEY"]).always(&[MaxTokens]).if_unlisted(&[NestedEnabled, NoEffort]),
    preset("vercel-ai-gateway", &[(Anthropic, "https://ai-gateway.vercel.sh")], &["AI_GATEWAY_API_KEY"]).if_unlisted(&[EmptySignature]),
    preset("xai", &[(Chat, "https://api.x.ai/v1"), (Responses, "https://api.x.ai/v1")], &["XAI_API_KEY"]),
    preset("xiaomi", &[(Chat, "https://api.xiaomimimo.com/v1")], &["XIAOMI_API_KEY"]).always(&[SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ReasoningContent]),
    preset("xiaomi-token-plan-ams", &[(Chat, "https://token-plan-ams.xiaomimimo.com/v1")], &["XIAOMI_TOKEN_PLAN_AMS_API_KEY", "XIAOMI_API_KEY"]).always(&[SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ReasoningContent]),
    preset("xiaomi-token-plan-cn", &[(Chat, "https://token-plan-cn.xiaomimimo.com/v1")], &["XIAOMI_TOKEN_PLAN_CN_API_KEY", "XIAOMI_API_KEY"]).always(&[SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ReasoningContent]),
    preset("xiaomi-token-plan-sgp", &[(Chat, "https://token-plan-sgp.xiaomimimo.com/v1")], &["XIAOMI_TOKEN_PLAN_SGP_API_KEY", "XIAOMI_API_KEY"]).always(&[SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ReasoningContent]),
    preset("zai", &[(Chat, "https://api.z.ai/api/coding/paas/v4")], &["ZAI_API_KEY"]).always(&[MaxTokens, SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ToolStream]),
    preset("zai-coding-cn", &[(Chat, "https://open.bigmodel.cn/api/coding/paas/v4")], &["ZAI_CODING_CN_API_KEY", "ZAI_API_KEY"]).always(&[MaxTokens, SilentOverflow]).if_unlisted(&[ThinkingType, NoEffort, ToolStream]),
];
